// What the examples share. They keep to scalar OpenCL C, so each also runs as CUDA.

// The nearest byte to a value that is known to lie between 0 and 255.
uchar to_byte(float value)
{
    return (uchar)(int)(value + 0.5f);
}

// An index mirrored at the edges, as OpenCV does by default: 2 1 | 0 1 2 3 | 2 1.
int mirrored(int index, int size)
{
    index = index < 0 ? -index : index;
    return index < size ? index : 2 * size - 2 - index;
}
