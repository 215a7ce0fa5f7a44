#include <ATen/core/Tensor.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

cudaError_t launch(const float *a, const float *b, float limit, float *out, int64_t count, cudaStream_t stream);

at::Tensor clamp_add(const at::Tensor &a, const at::Tensor &b, double limit) {
    TORCH_CHECK(a.sizes() == b.sizes() && a.is_contiguous() && b.is_contiguous(), "the tensors must be alike");
    at::Tensor out = at::empty_like(a);
    C10_CUDA_CHECK(launch(a.data_ptr<float>(), b.data_ptr<float>(), limit, out.data_ptr<float>(), a.numel(),
                          c10::cuda::getCurrentCUDAStream()));
    return out;
}

TORCH_LIBRARY(example, library) { library.def("clamp_add(Tensor a, Tensor b, float limit) -> Tensor"); }
TORCH_LIBRARY_IMPL(example, CUDA, library) { library.impl("clamp_add", clamp_add); }
