/* The calls that go to PoCL unchanged: result, name, parameters, arguments. */
PASSED(cl_int, clRetainContext, ONE(cl_context))
PASSED(cl_int, clReleaseContext, ONE(cl_context))
PASSED(cl_int, clRetainCommandQueue, ONE(cl_command_queue))
PASSED(cl_int, clReleaseCommandQueue, ONE(cl_command_queue))
PASSED(cl_int, clRetainMemObject, ONE(cl_mem))
PASSED(cl_int, clReleaseMemObject, ONE(cl_mem))
PASSED(cl_int, clRetainSampler, ONE(cl_sampler))
PASSED(cl_int, clReleaseSampler, ONE(cl_sampler))
PASSED(cl_int, clRetainProgram, ONE(cl_program))
PASSED(cl_int, clReleaseProgram, ONE(cl_program))
PASSED(cl_int, clRetainKernel, ONE(cl_kernel))
PASSED(cl_int, clReleaseKernel, ONE(cl_kernel))
PASSED(cl_int, clRetainEvent, ONE(cl_event))
PASSED(cl_int, clReleaseEvent, ONE(cl_event))
PASSED(cl_int, clGetMemObjectInfo, INFO(cl_mem))
PASSED(cl_int, clGetImageInfo, INFO(cl_mem))
PASSED(cl_int, clGetSamplerInfo, INFO(cl_sampler))
PASSED(cl_int, clGetKernelInfo, INFO(cl_kernel))
PASSED(cl_int, clGetEventInfo, INFO(cl_event))
PASSED(cl_int, clGetEventProfilingInfo, INFO(cl_event))
PASSED(cl_int, clFlush, ONE(cl_command_queue))
PASSED(cl_int, clFinish, ONE(cl_command_queue))
PASSED(cl_int, clEnqueueBarrier, ONE(cl_command_queue))
PASSED(cl_int, clEnqueueMarker, (cl_command_queue a, cl_event *b), (a, b))
PASSED(cl_int, clEnqueueWaitForEvents, (cl_command_queue a, cl_uint b, const cl_event *c), (a, b, c))
PASSED(cl_int, clWaitForEvents, (cl_uint a, const cl_event *b), (a, b))
PASSED(cl_event, clCreateUserEvent, (cl_context a, cl_int *b), (a, b))
PASSED(cl_int, clSetUserEventStatus, (cl_event a, cl_int b), (a, b))
PASSED(cl_int, clSetEventCallback, (cl_event a, cl_int b, event_callback c, void *d), (a, b, c, d))
PASSED(cl_int, clSetMemObjectDestructorCallback, (cl_mem a, memory_callback b, void *c), (a, b, c))
PASSED(cl_int, clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void *d), (a, b, c, d))
PASSED(cl_mem, clCreateSubBuffer, (cl_mem a, cl_mem_flags b, cl_uint c, const void *d, cl_int *e),
       (a, b, c, d, e))
PASSED(cl_sampler, clCreateSampler, (cl_context a, cl_bool b, cl_uint c, cl_uint d, cl_int *e),
       (a, b, c, d, e))
PASSED(cl_mem, clCreateImage2D,
       (cl_context a, cl_mem_flags b, const cl_image_format *c, size_t d, size_t e, size_t f, void *g, cl_int *h),
       (a, b, c, d, e, f, g, h))
PASSED(cl_mem, clCreateImage3D,
       (cl_context a, cl_mem_flags b, const cl_image_format *c, size_t d, PITCHES, void *e, cl_int *f),
       (a, b, c, d, p1, p2, p3, p4, e, f))
PASSED(cl_int, clGetSupportedImageFormats,
       (cl_context a, cl_mem_flags b, cl_uint c, cl_uint d, cl_image_format *e, cl_uint *f), (a, b, c, d, e, f))
PASSED(cl_int, clEnqueueTask, QUEUED(cl_kernel a), WITH(a))
PASSED(cl_int, clEnqueueUnmapMemObject, QUEUED(cl_mem a, void *b), WITH(a, b))
PASSED(cl_int, clEnqueueReadBuffer, QUEUED(cl_mem a, cl_bool b, size_t c, size_t d, void *e), WITH(a, b, c, d, e))
PASSED(cl_int, clEnqueueWriteBuffer, QUEUED(cl_mem a, cl_bool b, size_t c, size_t d, const void *e),
       WITH(a, b, c, d, e))
PASSED(cl_int, clEnqueueCopyBuffer, QUEUED(cl_mem a, cl_mem b, size_t c, size_t d, size_t e), WITH(a, b, c, d, e))
PASSED(cl_int, clEnqueueReadBufferRect, QUEUED(cl_mem a, cl_bool b, AT c, AT d, AT e, PITCHES, void *f),
       WITH(a, b, c, d, e, p1, p2, p3, p4, f))
PASSED(cl_int, clEnqueueWriteBufferRect, QUEUED(cl_mem a, cl_bool b, AT c, AT d, AT e, PITCHES, const void *f),
       WITH(a, b, c, d, e, p1, p2, p3, p4, f))
PASSED(cl_int, clEnqueueCopyBufferRect, QUEUED(cl_mem a, cl_mem b, AT c, AT d, AT e, PITCHES),
       WITH(a, b, c, d, e, p1, p2, p3, p4))
PASSED(cl_int, clEnqueueReadImage, QUEUED(cl_mem a, cl_bool b, AT c, AT d, size_t e, size_t f, void *g),
       WITH(a, b, c, d, e, f, g))
PASSED(cl_int, clEnqueueWriteImage, QUEUED(cl_mem a, cl_bool b, AT c, AT d, size_t e, size_t f, const void *g),
       WITH(a, b, c, d, e, f, g))
PASSED(cl_int, clEnqueueCopyImage, QUEUED(cl_mem a, cl_mem b, AT c, AT d, AT e), WITH(a, b, c, d, e))
PASSED(cl_int, clEnqueueCopyImageToBuffer, QUEUED(cl_mem a, cl_mem b, AT c, AT d, size_t e), WITH(a, b, c, d, e))
PASSED(cl_int, clEnqueueCopyBufferToImage, QUEUED(cl_mem a, cl_mem b, size_t c, AT d, AT e), WITH(a, b, c, d, e))
PASSED(cl_int, clEnqueueNativeKernel,
       QUEUED(void(CL_CALLBACK *a)(void *), void *b, size_t c, cl_uint d, const cl_mem *e, const void **f),
       WITH(a, b, c, d, e, f))
PASSED(void *, clEnqueueMapImage,
       (cl_command_queue q, cl_mem a, cl_bool b, cl_map_flags c, AT d, AT e, size_t *f, size_t *g, cl_uint x,
        const cl_event *y, cl_event *z, cl_int *error),
       (q, a, b, c, d, e, f, g, x, y, z, error))
