# Stop a command and all that it started
# $1 is its process id. Each process is frozen as it is found, so that none can fork and escape.
doomed=" $1 "
kill -s STOP "$1" 2>/dev/null
grown=yes
while [ "$grown" ]; do
    grown=
    for entry in /proc/[0-9]*; do
        pid=${entry#/proc/}
        case $doomed in *" $pid "*) continue ;; esac
        { read -r stat <"$entry/stat"; } 2>/dev/null || continue
        # After the name: state, parent, process group, session.
        set -- ${stat##*) }
        case $doomed in *" $2 "* | *" $3 "* | *" $4 "*)
            kill -s STOP "$pid" 2>/dev/null
            doomed="$doomed$pid "
            grown=yes
            ;;
        esac
    done
done
kill -s KILL $doomed 2>/dev/null
