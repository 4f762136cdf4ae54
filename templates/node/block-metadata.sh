#!/bin/sh
# Keeps pods from HTTP at an address, and leaves the node its own access: block-metadata ADDRESS
set -eu
# Only pods' packets are forwarded. This chain comes after NAT, and before every CNI's filters.
set -- FORWARD --destination "$1" --protocol tcp --dport 80 --jump DROP
iptables --wait --table mangle --check "$@" 2>/dev/null ||
    iptables --wait --table mangle --insert "$@"
