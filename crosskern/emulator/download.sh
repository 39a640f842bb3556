#!/bin/sh
# A hook of mmdebstrap, which has set apt up for another architecture.
# Downloads the packages named in ./packages, with all that they need, into the current folder.
set -eu
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
apt="apt-get -qq -y -o APT::Sandbox::User=root -o Acquire::Retries=3"
wanted=""
while read -r package; do
    case $package in
    # Only the kernel itself, and none of the tools that would install it.
    linux-image-*) $apt download "$(apt-cache depends "$package" | sed -n 's/^ *Depends: //p')" ;;
    *) wanted="$wanted $package" ;;
    esac
done <packages
$apt --download-only --no-install-recommends -o Dir::Cache::Archives="$PWD" install $wanted
