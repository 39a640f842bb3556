# A factory-fresh board inside the running one; it lasts until its standard input closes.
# It has its own root, /dev, /sys, kernel log and processes. Prints its two SSH ports.
# Arguments: this script's own text, and a name for what all such boards share.
set -eu
layer=/run/$2

make_layer() (
    mkdir "$1"
    cd "$1"
    mkdir -p bin etc root home/user dev/pts dev/shm sys/devices/system sys/class/misc sys/module \
        /var/cache/pocl/user
    chmod 1777 dev/shm
    for node in null zero full random urandom tty ptmx fd stdin stdout stderr; do
        cp -a /dev/$node dev
    done
    cp -a /etc/dropbear /etc/ld.so.cache etc
    cp -a /root/.ssh root
    cp -a /root/.ssh home/user
    chmod 700 root
    chown -R user:user home/user
    chown user:user /var/cache/pocl/user
    # The real log is shared with every other test, so this board's is a plain file.
    : >dev/kmsg
    printf '#!/bin/sh\nexec cat /dev/kmsg\n' >bin/dmesg
    chmod +x bin/dmesg
)

if [ $$ != 1 ]; then
    if [ ! -e "$layer" ]; then
        make_layer "$layer.$$"
        ln -sn "$layer.$$" "$layer" || : # another test was quicker
    fi
    exec unshare -m -p -f -u sh -c "$1" fresh $$ "$2"
fi

port=$1 user_port=$(($1 + 32767))
mount -t tmpfs fresh /mnt
cd /mnt
mkdir -m 755 image upper work root
mount -t ext4 -o ro /dev/vda image
mount -t overlay -o "lowerdir=$layer:image,upperdir=upper,workdir=work,redirect_dir=on" root root
cd root
mount -t tmpfs tmp tmp
mount -t devpts devpts dev/pts
mount -t proc proc proc
mount -o bind /sys/devices/system sys/devices/system
mount -o bind /var/cache/pocl var/cache/pocl
pivot_root . mnt
cd /
umount -l /mnt
unset SSH_CLIENT SSH_CONNECTION
(set -- "$port" && . /etc/init.d/ssh) </dev/null >/dev/null 2>&1 &
(set -- "$user_port" && POCL_CACHE_DIR=/var/cache/pocl/user && . /etc/init.d/ssh) </dev/null >/dev/null 2>&1 &
listening=$(printf ':(%04X|%04X) 0+:0000 0A' "$port" "$user_port")
until [ "$(grep -cE "$listening" /proc/net/tcp)" = 2 ]; do :; done
echo "$port $user_port"
# Waiting for a child, and not in `read`, lets this first process reap orphans.
cat >/dev/null
:
