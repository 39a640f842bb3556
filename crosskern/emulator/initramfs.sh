#!/bin/busybox sh
# The first process: lays this board's own disk over the image that all boards share.
set -e
for module in /modules/*.ko; do busybox insmod "$module"; done
busybox mkdir -p /dev /image /changes /new
busybox mount -t devtmpfs dev /dev
busybox mount -t ext4 -o ro /dev/vda /image
busybox mount -t ext4 -o noatime,noinit_itable /dev/vdb /changes
busybox mount -t overlay -o lowerdir=/image,upperdir=/changes/upper,workdir=/changes/work,redirect_dir=on root /new
busybox mount -o move /dev /new/dev
exec busybox switch_root /new /bin/init
