# Install a launcher
# $1 is its folder. The rest are entries: "link" or "file", a path in the folder, and the content.
set -e
folder=$1 draft=${1%/*}/.new-$$
shift
trap 'rm -rf "$draft"' EXIT
mkdir -p "$draft"
while [ $# -ge 3 ]; do
    entry=$draft/$2
    [ -d "${entry%/*}" ] || mkdir "${entry%/*}"
    if [ "$1" = link ]; then ln -s "$3" "$entry"; else printf '%s' "$3" >"$entry"; fi
    shift 3
done
chmod 755 "$draft/run"
rm -rf "$folder"
mv "$draft" "$folder"
