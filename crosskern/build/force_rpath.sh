# force_rpath.sh PATCHELF OUTPUT LINK_COMMAND...
# Zig always writes DT_RUNPATH, which misses indirect libraries and loses to LD_LIBRARY_PATH.
set -e
patchelf=$1 output=$2
shift 2
"$@"
if folders=$("$patchelf" --print-rpath "$output" 2>/dev/null) && [ -n "$folders" ]; then
    exec "$patchelf" --force-rpath --set-rpath "$folders" "$output"
fi
