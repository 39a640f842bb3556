# Run the probe tool
# $1 is a folder to make for this one call and $2 the tool. $3 is the tool's size if it comes on
# standard input. The rest are its arguments.
scratch=$1 tool=$2 size=$3
shift 3
mkdir -m 700 "$scratch" || exit
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM PIPE
if [ "$size" ]; then
    cat >"$scratch/new" && [ $(($(wc -c <"$scratch/new"))) = "$size" ] || exit
    chmod 755 "$scratch/new" || exit
    for older in "${tool%-*}"-*; do
        [ "$older" = "$tool" ] || rm -f "$older"
    done
    mv -f "$scratch/new" "$tool" || exit
fi
"$tool" do "$@"
