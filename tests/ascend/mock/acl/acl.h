/* A mock of the part of AscendCL that a generated host program uses. It was written from the public manual of
 * CANN 8.5, and has never been compared with the real header. */
#ifndef FUSEL_TESTS_ASCEND_MOCK_ACL_H
#define FUSEL_TESTS_ASCEND_MOCK_ACL_H

#include <stddef.h>
#include <stdint.h>

#define ACL_SUCCESS 0
#define ACL_RT_BINARY_MAGIC_ELF_VECTOR_CORE 0x41415246U

typedef int aclError;
typedef void *aclrtStream, *aclrtBinHandle, *aclrtFuncHandle, *aclrtArgsHandle, *aclrtParamHandle;
typedef enum { ACL_MEM_MALLOC_HUGE_FIRST } aclrtMemMallocPolicy;
typedef enum { ACL_MEMCPY_HOST_TO_DEVICE = 1, ACL_MEMCPY_DEVICE_TO_HOST } aclrtMemcpyKind;
typedef enum { MOCK_OPTION_MAGIC = 2 } aclrtBinaryLoadOptionType;
typedef enum { MOCK_ATTRIBUTE_SIMT_BYTES = 2 } aclrtLaunchKernelAttrId;

typedef struct {
    aclrtBinaryLoadOptionType type;
    union {
        uint32_t magic, rsv[4];
    } value;
} aclrtBinaryLoadOption;

typedef struct {
    aclrtBinaryLoadOption *options;
    size_t numOpt;
} aclrtBinaryLoadOptions;

typedef struct {
    aclrtLaunchKernelAttrId id;
    union {
        uint32_t localMemorySize, rsv[4];
    } value;
} aclrtLaunchKernelAttr;

typedef struct {
    aclrtLaunchKernelAttr *attrs;
    size_t numAttrs;
} aclrtLaunchKernelCfg;

aclError aclInit(const char *configuration);
aclError aclFinalize(void);
const char *aclGetRecentErrMsg(void);
aclError aclrtSetDevice(int32_t device);
aclError aclrtResetDevice(int32_t device);
aclError aclrtCreateStream(aclrtStream *stream);
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtDestroyStream(aclrtStream stream);
aclError aclrtMalloc(void **address, size_t size, aclrtMemMallocPolicy policy);
aclError aclrtFree(void *address);
aclError aclrtMemcpy(void *to, size_t room, const void *from, size_t size, aclrtMemcpyKind kind);
aclError aclrtBinaryLoadFromData(const void *data, size_t size, const aclrtBinaryLoadOptions *options,
                                 aclrtBinHandle *binary);
aclError aclrtBinaryUnLoad(aclrtBinHandle binary);
aclError aclrtBinaryGetFunction(aclrtBinHandle binary, const char *name, aclrtFuncHandle *function);
aclError aclrtKernelArgsInit(aclrtFuncHandle function, aclrtArgsHandle *arguments);
aclError aclrtKernelArgsAppend(aclrtArgsHandle arguments, void *value, size_t size,
                               aclrtParamHandle *parameter);
aclError aclrtKernelArgsFinalize(aclrtArgsHandle arguments);
aclError aclrtLaunchKernelWithConfig(aclrtFuncHandle function, uint32_t cores, aclrtStream stream,
                                     aclrtLaunchKernelCfg *configuration, aclrtArgsHandle arguments,
                                     void *reserved);

#endif
