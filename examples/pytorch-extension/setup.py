from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="clamp_add",
    version="1.0",
    packages=["clamp_add"],
    ext_modules=[CUDAExtension("clamp_add._C", ["csrc/ops.cpp", "csrc/kernel.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
