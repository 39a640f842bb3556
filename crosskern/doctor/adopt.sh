# Find the CPU's cores, and a folder that can hold programs
grep -E '^CPU (implementer|part)' /proc/cpuinfo
for folder in . /data /userdata /opt /var/tmp /tmp; do
    trial=$folder/.crosskern-trial-$$
    (set -C && echo '#!/bin/sh' >"$trial") 2>/dev/null || continue
    chmod +x "$trial" && "$trial" 2>/dev/null
    status=$?
    rm -f "$trial"
    if [ $status = 0 ]; then
        echo "folder $folder"
        break
    fi
done
