#!/bin/sh
# Has containerd start pods with kubeadm's pause image from a repository:
# pause-image REPOSITORY CONTAINERD_CONFIG
set -eu
# Without a version, kubeadm asks the internet for the newest.
version=$(kubeadm version --output short)
images=$(kubeadm config images list --image-repository "$1" --kubernetes-version "$version")
image=$(echo "$images" | grep /pause:)
# containerd 1 calls it sandbox_image. There a drop-in would replace all the other CRI settings.
setting='^([[:space:]]*sandbox(_image)?[[:space:]]*=).*'
if ! grep -Eqs "$setting" "$2"; then
    whole=$(containerd config dump)
    mkdir -p "${2%/*}"
    printf '%s\n' "$whole" >"$2"
fi
sed -Ei "s|$setting|\\1 \"$image\"|" "$2"
