# list the board's libraries and headers
# Arguments: the root folder. Input: lines "+./place" to look in and "-name" to pass over.
# Prints the lines of ld.so.conf, a line "--", then each file and link as `ls -lidn` would.
cd "$1" || exit
export LC_ALL=C TZ=UTC0
cat etc/ld.so.conf etc/ld.so.conf.d/*.conf etc/ld-musl-*.path 2>/dev/null
printf '\n--\n'

set -- '(' -name '*
*'
while IFS= read -r line; do
    case $line in
    +*) if [ -e "${line#+}" ] || [ -L "${line#+}" ]; then set -- "${line#+}" "$@"; fi ;;
    -/*) set -- "$@" -o -path ".${line#-}" ;;
    -*) set -- "$@" -o -name "${line#-}" ;;
    esac
done
[ "$1" != '(' ] || exec echo end
# These folders are large, and hold nothing to link against.
set -- "$@" -o -type d ! -path '*/include/*' ! -path '*/cmake/*' '(' -name modules -o -name firmware \
    -o -name udev -o -name locale -o -name gconv -o -name jvm -o -name debug -o -name dri \
    -o -name node_modules -o -name '*-packages' -o -path '*/lib/systemd' ')' ')' -prune
set -- "$@" -o '(' -type l -o -type f '(' -path '*/include/*' -o -name '*.so' \
    -o -name '*.so.*' -o -name '*.[aoh]' -o -name '*.hpp' -o -name '*.pc' -o -name '*.cmake' ')' ')'

# The time is that of the last change, which, unlike the modification time, no installer sets back.
if find . -prune -printf '' 2>/dev/null; then
    find "$@" -printf '%i %y 1 0 0 %s %C@ %p\n'
elif stat -c %z . >/dev/null 2>&1; then
    find "$@" -print | tr '\n' '\0' | xargs -0 -r stat -c '%i %A 1 0 0 %s %z %n'
else
    find "$@" -print | tr '\n' '\0' | xargs -0 -r ls -lidnc
fi
echo end
