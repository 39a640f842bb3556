# Read the GPU's clock and temperature
# $1 is the device's name. Prints "clock HERTZ" and "temperature MILLIDEGREES", where it finds them.
case $1 in
*NVIDIA* | *Tesla* | *Quadro* | *GeForce*)
    nvidia-smi --query-gpu=name,clocks.sm,temperature.gpu --format=csv,noheader,nounits 2>/dev/null |
        while IFS=, read -r name clock temperature; do
            [ "$name" = "$1" ] || continue
            echo "clock ${clock# }000000"
            echo "temperature ${temperature# }000"
        done
    ;;
esac
for file in /sys/class/misc/mali*/device/devfreq/*/cur_freq /sys/class/devfreq/*gpu*/cur_freq \
    /sys/class/devfreq/*mali*/cur_freq /sys/class/devfreq/*.g[apv]1[01]b/cur_freq \
    /sys/devices/platform/*.gpu/devfreq/*/cur_freq; do
    { read -r value <"$file"; } 2>/dev/null && echo "clock $value"
done
# Without a sensor of its own, the GPU is about as warm as the chip that it is on.
for wanted in '[gG][pP][uU]*' '[sS][oO][cC]*'; do
    for zone in /sys/class/thermal/thermal_zone*; do
        { read -r kind <"$zone/type"; } 2>/dev/null || continue
        case $kind in
        $wanted) { read -r value <"$zone/temp"; } 2>/dev/null && echo "temperature $value" ;;
        esac
    done
done
exit 0
