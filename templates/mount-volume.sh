#!/bin/sh
# Moves a folder onto the volume that Nova has tagged NAME: mount-volume NAME FOLDER
# The tag leads to the right disk, whatever the bus and however many disks the flavor brings.
set -eu
name=$1
folder=$2

serial=$(cloud-init query ds.meta_data.devices | python3 -c '
import json, sys
print(next(d["serial"] for d in json.load(sys.stdin) if sys.argv[1] in d.get("tags", ()))[:20])
' "$name")
udevadm settle
disk=$(lsblk --nodeps --noheadings --paths --output NAME,SERIAL |
    awk -v serial="$serial" 'index($2, serial) == 1 { print $1; exit }')
if [ -z "$disk" ]; then
    echo "mount-volume: no disk has the serial $serial" >&2
    exit 1
fi

blkid "$disk" >/dev/null || mkfs.ext4 -q -L "$name" "$disk"
staging=$(mktemp -d)
mkdir -p "$folder"
mount "$disk" "$staging"
# kubeadm wants etcd's folder empty, and the image's containers must come along.
rm -rf "$staging/lost+found"
cp -a "$folder/." "$staging"
umount "$staging"
rmdir "$staging"
echo "LABEL=$name $folder ext4 defaults,nofail 0 2" | tee -a /etc/fstab >/dev/null
mount "$folder"
