# A factory-fresh board inside the running one; it lasts until its standard input closes.
# It has its own root, /dev, /sys, kernel log and processes. Prints its two SSH ports.
set -eu
if [ $$ != 1 ]; then
    exec unshare -m -p -f -u sh -c "$1" fresh $$
fi
port=$1 user_port=$(($1 + 32767))
mount -t tmpfs fresh /mnt
cd /mnt
mkdir image upper work root
mount -t ext4 -o ro /dev/vda image
mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work,redirect_dir=on root root
cd root
for folder in dev sys tmp run; do mount -t tmpfs -o mode=755 $folder $folder; done
mkdir -p dev/pts dev/shm dev/mqueue sys/devices/system sys/class/misc sys/module root home/user \
    /var/cache/pocl/user
chmod 1777 tmp dev/shm
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/fd /dev/std* dev
mount -t devpts devpts dev/pts
mount -t proc proc proc
mount -o bind /sys/devices/system sys/devices/system
mount -o bind /var/cache/pocl var/cache/pocl
cp -a /etc/dropbear /etc/ld.so.cache etc
cp -a /root/.ssh root
cp -a /root/.ssh home/user
chown -R user:user home/user
chown user:user var/cache/pocl/user
# The real log is shared with every other test, so this board's is a plain file.
: >dev/kmsg
rm bin/dmesg
printf '#!/bin/sh\nexec cat /dev/kmsg\n' >bin/dmesg
chmod +x bin/dmesg
pivot_root . mnt
cd /
umount -l /mnt
unset SSH_CLIENT SSH_CONNECTION
sh /etc/init.d/ssh "$port" </dev/null >/dev/null 2>&1 &
POCL_CACHE_DIR=/var/cache/pocl/user sh /etc/init.d/ssh "$user_port" </dev/null >/dev/null 2>&1 &
listening=$(printf ':(%04X|%04X) 0+:0000 0A' "$port" "$user_port")
until [ "$(grep -cE "$listening" /proc/net/tcp)" = 2 ]; do usleep 10000; done
echo "$port $user_port"
# Waiting for a child, and not in `read`, lets this first process reap orphans.
cat >/dev/null
