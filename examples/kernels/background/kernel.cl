#define NO_FRAME_YET 65535

void update(__global const uchar *restrict frame, __global ushort *restrict model,
            __global uchar *restrict moving, int count, int rate, int threshold)
{
    for (int i = 0; i < count; i++) {
        int seen = frame[i] << 8;
        int usual = model[i] == NO_FRAME_YET ? seen : model[i];
        moving[i] = (int)abs(seen - usual) > threshold << 8 ? 255 : 0;
        model[i] = (usual * (256 - rate) + seen * rate + 128) >> 8;
    }
}

__kernel void background(__global const uchar *frame, __global ushort *model,
                         __global uchar *moving, int pixels, int rate, uchar threshold)
{
    int item = get_global_id(0);
    if (item > pixels / RUN)
        return;
    int first = item * RUN;
    if (item < pixels / RUN) // a fixed count, which the compiler unrolls
        update(frame + first, model + first, moving + first, RUN, rate, threshold);
    else
        update(frame + first, model + first, moving + first, pixels % RUN, rate, threshold);
}
