// OpenCL tells the host no addresses, and Oclgrind's log speaks of nothing else.
__kernel void address(__global const char *buffer, __global ulong *found)
{
    *found = (ulong)buffer;
}
