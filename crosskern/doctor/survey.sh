# Survey the board
# $1 and $2 are for $3, the script that finds crosskern's folder. $4 marks each part of the
# answer. $5 is a binary and $6 a process, or empty.
mark=$4 binary=$5 pid=$6

part() {
    printf '\n%s %s\n' "$mark" "$1"
}

first_page() {
    [ -f "$1" ] && dd if="$1" bs=4096 count=1
}

part folder
doctor=$(
    exec 2>&1
    eval "$3"
    claim
    [ -d "$home/doctor" ] || mkdir -p "$home/doctor" || refuse unwritable "$home"
    [ -w "$home/doctor" ] || refuse unwritable "$home"
    cd "$home/doctor" && pwd -P
)
printf '%s' "$doctor"
exec 2>/dev/null

part kept
for file in "$doctor"/probe-* "$doctor"/system/journal; do
    [ -s "$file" ] && echo "${file##*/}"
done
part here
pwd -P
part uname
uname -rm
part env
env
part status
cat /proc/$$/status
part mounts
cat /proc/mounts
part shell
first_page /bin/sh
part loaders
for file in /lib/ld-* /lib64/ld-*; do
    [ -f "$file" ] && echo "$file"
done
part ldconfig
PATH=$PATH:/sbin:/usr/sbin command -v ldconfig
part cache
cat /etc/ld.so.cache
part temporary
for folder in "$TMPDIR" /tmp /var/tmp /dev/shm /run; do
    [ -w "$folder" ] && (cd "$folder" && pwd -P)
done

if [ "$pid" ]; then
    for file in status environ maps; do
        part "process-$file"
        cat "/proc/$pid/$file"
    done
    part process-folder
    readlink "/proc/$pid/cwd"
    binary=$(readlink "/proc/$pid/exe")
fi
case $binary in
    '' | */*) ;;
    *) [ -e "$binary" ] || binary=$(command -v "$binary") || binary=$5 ;;
esac
if [ "$binary" ]; then
    part binary
    printf '%s' "$binary"
    part binary-header
    first_page "$binary"
fi
part end
