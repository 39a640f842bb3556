# Makes a fresh board look like an RK3288 with a working Mali kernel driver.
set -eu
gpu=/sys/devices/platform/ffa30000.gpu
clock=$gpu/devfreq/ffa30000.gpu
tree=/sys/firmware/devicetree/base
mkdir -p $clock $gpu/misc/mali0 $tree/gpu@ffa30000 /sys/module/midgard_kbase \
    /sys/bus/platform/drivers/mali /sys/bus/platform/devices /etc/udev/rules.d
echo 'Mali-T76x 4 cores r1p0 0x0750' >$gpu/gpuinfo
echo 'r18p0-01rel0 (UK version 10.6)' >/sys/module/midgard_kbase/version
echo 1:3 >$gpu/misc/mali0/dev
echo 600000000 >$clock/cur_freq
echo 100000000 200000000 300000000 400000000 600000000 >$clock/available_frequencies
echo simple_ondemand >$clock/governor
printf 'Stand-in RK3288 board\0' >$tree/model
printf 'crosskern,stand-in\0rockchip,rk3288\0' >$tree/compatible
printf 'rockchip,rk3288-mali\0arm,mali-t760\0' >$tree/gpu@ffa30000/compatible
ln -s $tree/gpu@ffa30000 $gpu/of_node
ln -s ../../../bus/platform/drivers/mali $gpu/driver
ln -s ../../../ffa30000.gpu $gpu/misc/mali0/device
ln -s ../../devices/platform/ffa30000.gpu/misc/mali0 /sys/class/misc
ln -s ../../../devices/platform/ffa30000.gpu /sys/bus/platform/devices
mknod -m 660 /dev/mali0 c 1 3
chgrp video /dev/mali0
echo 'KERNEL=="mali0", MODE="0660", GROUP="video"' >/etc/udev/rules.d/50-mali.rules
for line in 'Error -22, no DT entry' 'GPU identified as 0x0750 r1p0 status 0' 'Probed as mali0'; do
    echo "[    1.843210] mali ffa30000.gpu: $line"
done >>/dev/kmsg
