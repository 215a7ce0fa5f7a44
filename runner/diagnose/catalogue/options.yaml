# What nvcc says about its own command line.

- id: arch-too-old
  match: &unknown-arch
    - '(?:Unsupported gpu architecture|Value|Unknown arch name|SM version specified by \.target is|Unsupported \.target) ''(?:compute|sm|lto)_(?<target>\d+[af]?)'''
    - 'unsupported CUDA gpu architecture: sm_(?<target__2>\d+[af]?)'
  when: generation.removed and not (generation.added == '12.8' and not cuda)
  cause: >-
    CUDA {{ generation.gone }} dropped sm_{{ target }} ({{ generation.name }}, compute capability
    {{ generation.capability }}), so this toolkit no longer builds for it.
  fix: >-
    {% if target is matching('^101') %}Build for sm_110, its name from 13.0 on.{% else %}Remove it from the
    architectures in the build files, and build for sm_{{ generation.lowest }} (compute_{{ generation.lowest }}) or later{{ '; CUDA 13
    starts at sm_75' if generation.lowest < 75 }}. For {{ generation.name }} GPUs, stay on an older
    toolkit, before CUDA {{ generation.gone }}.{% endif %}
  example: |
    nvcc fatal   : Unsupported gpu architecture 'compute_70'

- id: arch-too-new
  match: *unknown-arch
  when: generation and (generation.too_new or not cuda)
  cause: >-
    This toolkit is too old for sm_{{ target }} ({{ generation.name }}), which came with CUDA
    {{ generation.added }}{% if generation.gone %} and was renamed sm_110 in {{ generation.gone }}{% endif %}.
  fix: >-
    Use a newer toolkit: CUDA {{ generation.added }} or later. With this one, build PTX for the highest architecture
    that it knows{% if cuda %} (compute_{{ generation.highest }}){% endif %}, which the driver compiles for newer GPUs.
  example: |
    nvcc fatal   : Unsupported gpu architecture 'compute_100'

- id: arch-unknown
  match:
    - 'Unsupported gpu architecture ''(?<value>[^'']*)'''
    - 'Value ''(?<value__2>[^'']*)'' is not defined for option ''gpu-(?:architecture|code|name)'''
  when: value is not matching('^(native|all|all-major)$')
  cause: This toolkit knows no architecture called '{{ value }}'.
  fix: >-
    Choose one that nvcc --list-gpu-code prints, written like sm_90 or compute_90. The suffix a exists from sm_90a on
    (CUDA 12.0), and f from sm_100f on (CUDA 12.9).
  example: |
    nvcc fatal   : Unsupported gpu architecture 'compute_8.6'

- id: arch-keyword-too-new
  match: '(?:Unsupported gpu architecture|Value) ''(?<value>native|all|all-major)'''
  cause: >-
    This nvcc is too old for -arch={{ value }}: all and all-major came with CUDA 11.5, and native with 11.6.
  fix: Name the architecture, as in -arch=sm_80, or use a newer toolkit.
  example: |
    nvcc fatal   : Value 'native' is not defined for option 'gpu-architecture'

- id: arch-too-old
  match: 'invalid value for --gpu-architecture'
  when: cuda and generation.removed
  cause: NVRTC {{ generation.gone }} dropped compute_{{ generation.number }} ({{ generation.name }}).
  fix: Compile for compute_{{ generation.lowest }} or later, or use an NVRTC from before CUDA {{ generation.gone }}.
  example: |
    $ /usr/local/cuda-13.0/bin/jit --gpu-architecture=compute_70
    nvrtc: error: invalid value for --gpu-architecture (-arch)

- id: arch-too-new
  match: 'invalid value for --gpu-architecture'
  when: generation.too_new
  cause: >-
    This NVRTC is too old for compute_{{ generation.number }} ({{ generation.name }}), which came with CUDA
    {{ generation.added }}.
  fix: >-
    Use a newer toolkit: CUDA {{ generation.added }} or later. With this one, compile PTX for
    compute_{{ generation.highest }}, which the driver compiles for newer GPUs.
  example: |
    $ /usr/local/cuda-10.2/bin/jit --gpu-architecture=compute_90
    nvrtc: error: invalid value for --gpu-architecture (-arch)

- id: arch-unknown
  match: 'invalid value for --gpu-architecture'
  cause: >-
    This NVRTC does not know the architecture that it was given. Most often the GPU is newer than the toolkit that NVRTC
    came from.
  fix: >-
    Use a newer toolkit, or a build of the framework for a newer CUDA. Or pass an architecture that
    nvrtcGetSupportedArchs lists, as compute_XX so that the driver compiles the PTX.
  example: |
    nvrtc: error: invalid value for --gpu-architecture (-arch)

- id: gencode-mismatch
  match:
    - 'Incompatible code generation requested|The same GPU code \(.*\) generated for non family-specific'
    - 'Value of -arch option \(.*\) must be a virtual code architecture'
    - 'Option ''--generate-code .*missing (?:code|arch)|Option ''-code'' requires|Incompatible option ''--gpu-code'''
    - 'higher than default SM version|Cannot use ''-arch=\w+'' with ''--gpu-code'
  cause: The virtual architecture (arch=) and the real one (code=) do not fit together.
  fix: >-
    Write each target as -gencode arch=compute_XX,code=sm_XX, with the same number and suffix on both sides and each
    target once.
  example: |
    nvcc fatal   : Incompatible code generation requested: 'compute_90' to 'sm_80'

- id: cxx-standard-too-new
  match: 'Value ''(?<standard>(?:c|gnu)\+\+\w+)'' is not defined for option ''std'''
  cause: >-
    This nvcc does not support -std={{ standard }}. C++17 needs CUDA 11.0, C++20 needs CUDA 12.0, and up to 13.2 none
    takes C++23 or a gnu++ or draft name.
  fix: >-
    Use a newer toolkit if one has that standard, or compile the .cu files with -std={{ 'c++14' if cuda is
    before('11.0') else 'c++17' if cuda is before('12.0') or standard == 'c++20' else 'c++20' }} (CMAKE_CUDA_STANDARD in
    CMake).
  example: |
    nvcc fatal   : Value 'c++20' is not defined for option 'std'

- id: option-removed
  match: &unknown-option 'Unknown option ''(?<name>-[^''=]+)[^'']*'''
  when: flag.removed
  cause: CUDA {{ flag.gone }} removed nvcc's option {{ name }}.
  fix: >-
    {{ replacement or 'Drop the option, or pass it only to older toolkits.' }}
  example: |
    nvcc fatal   : Unknown option '-m32'

- id: option-too-new
  match: *unknown-option
  when: flag.added and (flag.too_new or not cuda)
  cause: This nvcc is too old for the option {{ name }}, which CUDA {{ flag.added }} has.
  fix: Use a newer toolkit (CUDA {{ flag.added }} or later), or drop the option where the toolkit is older.
  example: |
    nvcc fatal   : Unknown option '--compress-mode=size'

- id: werror-needs-value
  match: 'Value ''(?<next>[^'']*)'' is not defined for option ''Werror''|argument expected after ''-+Werror'''
  cause: >-
    nvcc's -Werror takes a value, unlike the host compiler's{% if next %}, and {{ next }} is none that it knows{% endif %}.
  fix: Write -Werror all-warnings for nvcc's own warnings, and -Xcompiler -Werror for the host compiler's.
  example: |
    nvcc fatal   : Value '-Wshadow' is not defined for option 'Werror'

- id: host-option-given-to-nvcc
  match: 'Unknown option ''(?<option>-?Wl,[^'']*|-?rdynamic)'''
  cause: >-
    {{ option }} is an option of the host linker, and nvcc does not pass it on by itself.
  fix: Pass it with -Xlinker, as in -Xlinker -rpath,DIR, or add --forward-unknown-to-host-compiler.
  example: |
    nvcc fatal   : Unknown option '-Wl,-rpath,/opt/lib'

- id: host-option-given-to-nvcc
  match:
    - 'Unknown option ''(?<option>-?(?:f[a-zP]|W[a-z]|m(?:arch|tune|avx|sse|fma|f16c|no-|cmodel)|pthread|pedantic|pipe|ggdb|-coverage|openmp)[^'']*)'''
    - '''(?<option__2>fast|s|g)'': expected a number'
  cause: nvcc was given an option of the host compiler ({{ option }}), which it does not know.
  fix: >-
    Pass it on with -Xcompiler, as in -Xcompiler {{ option if option is matching('^-') else '-Wall' }}, or add
    --forward-unknown-to-host-compiler. In CMake, limit it with $<COMPILE_LANGUAGE:CXX>.
  example: |
    nvcc fatal   : Unknown option '-fPIC'

- id: option-unknown
  match: 'Unknown option ''(?<option>[^'']+)'''
  cause: This toolkit has no option {{ option }}.
  fix: >-
    Check its spelling against nvcc --help. An option for the host compiler goes after -Xcompiler, and one for the
    linker after -Xlinker.
  example: |
    nvcc fatal   : Unknown option '--fast'

- id: option-split-at-comma
  match: 'unrecognized command.line option ''(?<option>-W[lap])'''
  cause: nvcc splits the value of -Xcompiler at commas, so the host compiler got {{ option }} and its arguments as separate options.
  fix: Escape each comma with a backslash, or pass linker options with -Xlinker, as in -Xlinker=-rpath,DIR.
  example: |
    g++: error: unrecognized command-line option '-Wl'; did you mean '-W'?

- id: nvcc-option-given-to-host
  match: 'unrecognized command.line option ''(?<option>-+(?:gencode|arch|rdc|dc|dlink|Xcompiler|Xptxas|Xcudafe|expt-|extended-lambda|use_fast_math|lineinfo|generate-|maxrreg|ccbin)[^'']*)'''
  cause: The host compiler was given {{ option }}, which is an option of nvcc.
  fix: >-
    Compile CUDA sources with nvcc, and keep its options out of CXXFLAGS. In CMake, limit them with
    $<COMPILE_LANGUAGE:CUDA>.
  example: |
    g++: error: unrecognized command-line option '-gencode'

- id: stray-argument
  match: 'A single input file is required for a non-link phase|Don''t know what to do with '''
  cause: >-
    nvcc took an argument for an input file: a stray word, a path with spaces, a file of a kind that it does not know,
    or a host compiler option such as /EHsc.
  fix: >-
    Quote paths with spaces and put host options after -Xcompiler. Give other source suffixes with -x cu, and a
    versioned library with -Xlinker.
  example: |
    nvcc fatal   : A single input file is required for a non-link phase when an outputfile is specified

- id: option-repeated
  match: 'redefinition of (?:argument|keyword) ''(?<option>[^'']+)'''
  cause: nvcc was given the option '{{ option }}' twice, and this version allows it once.
  fix: Remove one of them. Often the build system adds the option itself.
  example: |
    nvcc fatal   : redefinition of argument 'std'

- id: one-architecture-only
  match: 'Option ''(?<option>[^'']+)'' is not allowed when compiling for (?:multiple GPU|a virtual)'
  cause: >-
    {{ option }} writes the code of exactly one architecture of the matching kind.
  fix: >-
    Pass a single -arch or -gencode: compute_XX for --ptx, sm_XX for --cubin. Use --fatbin for several architectures.
  example: |
    nvcc fatal   : Option '--ptx (-ptx)' is not allowed when compiling for multiple GPU architectures

- id: debug-option-conflict
  match: 'Optimized debugging (?:is )?not supported'
  cause: Device debug information (-G) is combined with an optimisation level for ptxas.
  fix: Drop -Xptxas -O from debug builds, or use -lineinfo in place of -G.
  example: |
    ptxas fatal   : Optimized debugging not supported

- id: lto-option-conflict
  match: '''-dlto'' conflicts with ''-gencode'''
  cause: >-
    -dlto at compile time cannot be combined with -gencode, which says by itself what to store.
  fix: Compile with -gencode arch=compute_XX,code=lto_XX and keep -dlto for the link, or use -arch=sm_XX with -dlto.
  example: |
    nvcc fatal   : '-dlto' conflicts with '-gencode' to control what is generated; use 'code=lto_<arch>' with '-gencode' instead of '-dlto' to request lto intermediate

- id: compiler-killed
  match: 'Killed signal terminated program|died due to signal 9|Memory allocation failure|cc1plus: out of memory'
  cause: The compiler ran out of memory or was killed.
  fix: >-
    Run fewer jobs at once (make -j, MAX_JOBS, nvcc --threads), build for fewer architectures, or give the machine more
    memory.
  example: |
    nvcc error   : 'cicc' died due to signal 9 (Kill signal)

- id: compiler-crashed
  match:
    - '''(?<tool>[^'']+)'' died (?:due to signal (?:11|6)|with status 0xC)|Internal Compiler Error'
    - '(?:\(\d+\)|:\d+): internal (?:compiler )?error'
  cause: >-
    {{ tool or 'The compiler' }} crashed: an internal compiler error.
  fix: Try another toolkit version or host compiler, or simplify the code that it names, and report the crash.
  example: |
    nvcc error   : 'cicc' died due to signal 11 (Invalid memory reference)
