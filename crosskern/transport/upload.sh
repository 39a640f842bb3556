# Receive a file
# PATH DRAFT SIZE HOW. HOW is "whole", "keep" (make the draft, and rename it when told that
# all stripes are in) or the 64 KiB block at which one stripe starts.
path=$1 draft=$2 size=$3 how=$4
case $how in [0-9]*)
    read -r _ && [ -f "$draft" ] && exec dd bs=65536 seek="$how" 1<>"$draft"
    exit 1
    ;;
esac
[ -d "${path%/*}/" ] || mkdir -p "${path%/*}" || exit
trap 'rm -f "$draft"; exit 1' EXIT HUP PIPE TERM
if [ -d "$path" ]; then
    echo "it is a folder" >&2
    exit
fi
if [ "$how" = whole ]; then cat >"$draft"; else true >"$draft" && echo && read -r _; fi || exit
# A lost connection looks like the end of the input. BusyBox's wc would read the whole file.
set -f -- $(ls -ln "$draft")
[ "$5" = "$size" ] && mv -f "$draft" "$path" && trap - EXIT
