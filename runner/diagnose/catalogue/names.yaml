# Names and headers that the compiler misses. `api`, `header` and `change` come from tables/.

- id: namespace-collision
  match:
    - '/include/.*error: "(?<name>cuda|std|thrust|cub)" is ambiguous'
    - '/include/.*error: reference to ''(?<name__2>cuda|std|thrust|cub)'' is ambiguous'
    - '/include/.*error: namespace "(?:\w+::)+(?<name__3>cuda)" has no member "std"'
  cause: >-
    A second namespace named {{ name }} is visible where a library's header means ::{{ name }}. It comes from a
    `using namespace`, or from an #include inside a namespace.
  fix: >-
    Rename your own namespace, or drop the `using namespace` that makes the second one visible. Include the toolkit's
    headers before that directive, and outside any namespace.
  example: |
    /usr/local/cuda/include/cooperative_groups/details/helpers.h(59): error: "cuda" is ambiguous

- id: macro-collision
  match:
    - '/include/(?:cccl/)?(?<file>(?:cub|thrust|cuda|cooperative_groups|c\+\+)[\w/.+]*)\((?<line>\d+)\): error: expected an identifier'
    - '/include/(?:cccl/)?(?<file__2>[\w/.+]+):(?<line__2>\d+):\d+: error: macro ["''](?<name>\w+)["''] (?:requires|passed) \d+ arg'
  cause: >-
    {{ 'The macro ' ~ name if name else 'Most likely a macro of the project' }} has replaced a name on line {{ line }} of
    <{{ file }}>.
  fix: Rename the macro, or #define it after the library's headers are included.
  example: |
    /usr/local/cuda/include/cub/agent/agent_batch_memcpy.cuh(868): error: expected an identifier

- id: tuple-trait-of-derived-class
  match: 'error: incomplete type '
  near: '(?:cuda::std|thrust)::(?:__\d+::)?tuple_(?<trait>size|element) ?<(?:\d+U?L?, )?(?:const )?(?<type>[\w:]+)'
  when: type is not matching('tuple$|pair$')
  cause: >-
    tuple_{{ trait }} is not defined for {{ type }}. Thrust's tuple traits are now those of cuda::std, which know tuple
    and pair themselves and no class derived from them.
  fix: Specialise cuda::std::tuple_size and cuda::std::tuple_element for the class, or apply them to its base class.
  example: |
    main.cu(3): error: incomplete type "cuda::std::__4::tuple_size<Row>" is not allowed

- id: texture-references-removed
  match:
    - ': texture is not a template'
    - '(?:identifier "|'')(?:texture|textureReference|cudaBindTexture\w*|cudaUnbindTexture|cudaGetTextureReference|cudaGetTextureAlignmentOffset)(?:" is undefined|'' (?:was not|does not name))'
    - 'no template named ''texture''|undefined reference to `cuda(?:Bind|Unbind)Texture'
  cuda: '>=12'
  when: >-
    'identifier "texture"' not in message and "'texture' was not" not in message or 'texture<' in message
  cause: >-
    CUDA 12.0 removed texture references: file-scope texture<> variables, and cudaBindTexture with its relatives.
  fix: >-
    Create a texture object with cudaCreateTextureObject, pass it to the kernel as a cudaTextureObject_t, and read it
    with tex1Dfetch<T>(object, ...), tex2D<T>(object, ...) or the like. Otherwise stay on CUDA 11.8.
  independent: true
  example: |
    main.cu(1): error: texture is not a template

- id: surface-references-removed
  match:
    - ': surface is not a template'
    - '(?:identifier "|'')(?:surfaceReference|cudaBindSurfaceToArray|cudaGetSurfaceReference)["'']'
    - 'no template named ''surface'''
  cuda: '>=12'
  cause: >-
    CUDA 12.0 removed surface references: file-scope surface<> variables and cudaBindSurfaceToArray.
  fix: >-
    Create a surface object with cudaCreateSurfaceObject and pass it to the kernel as a cudaSurfaceObject_t. Otherwise
    stay on CUDA 11.8.
  independent: true
  example: |
    main.cu(1): error: surface is not a template

- id: compiled-as-host-code
  match:
    - '''(?:threadIdx|blockIdx|blockDim|gridDim|warpSize|__syncthreads|__global__|__device__|__host__|__shared__|__constant__|atomic(?:Add|CAS|Max|Min|Exch)|__shfl\w*)''(?: was not declared| does not name a type| undeclared|: undeclared)'
    - 'undeclared identifier ''(?:threadIdx|blockIdx|blockDim)''|unknown type name ''__(?:global|device|host)__'''
  cause: CUDA device code was compiled as plain C++. nvcc hands .cpp and .c files straight to the host compiler.
  fix: >-
    Rename the file to .cu or compile it with nvcc -x cu (in CMake, set its LANGUAGE to CUDA). Guard device code in
    shared headers with #ifdef __CUDACC__.
  example: |
    main.cpp:3:11: error: 'threadIdx' was not declared in this scope

- id: compiled-as-host-code
  match: 'expected primary-expression before ''[<>]'' token|syntax error: ''<''|expected expression before ''<'' token'
  near: '<<<'
  cause: >-
    A kernel launch (<<<...>>>) was compiled as plain C++. nvcc hands .cpp and .c files straight to the host compiler.
  fix: Rename the file to .cu or compile it with nvcc -x cu, or move the launch into a function in a .cu file.
  example: |
    main.cpp:5:9: error: expected primary-expression before '<' token
        5 |   run<<<1, 1>>>();

- id: name-removed
  match: &missing-name
    - 'identifier "(?<name>[\w:]+)" is undefined(?:$|[^ ]| [^i])'
    - '(?:class|namespace|struct) "(?<scope>[^"]+)"(?: \([^)]*\))? has no member (?:class )?"(?<name__2>\w+)"'
    - 'the global scope has no "(?<name__3>\w+)"|: (?<name__4>\w+) is not a template'
    - '''(?<name__5>[\w:]+)''(?: was not declared| does not name a type| has not been declared| undeclared)'
    - '''(?:const )?(?:struct )?(?<scope__2>[\w:]+)''(?: \{aka [^}]*\})? has no member named ''(?<name__6>\w+)'''
    - '''(?<name__7>\w+)'':? (?:is not a member of|in namespace) ''(?<scope__3>[\w:]+)'''
    - 'no (?:member|type|template) named ''(?<name__8>\w+)'' in (?:namespace )?''(?<scope__4>[\w:]+)'''
    - '(?:undeclared identifier|unknown type name|implicit declaration of function) ''(?<name__9>\w+)'''
    - '''(?<name__10>\w+)'': (?:undeclared identifier|identifier not found)'
    - 'name followed by "::" must be a class or namespace|name must be a namespace name|qualified name is not allowed'
    - 'undefined reference to `(?<name__11>(?:cu|nv|npp)\w+)'''
  independent: true
  when: api.removed
  cause: >-
    CUDA {{ api.gone }}{{ ' (CCCL 3)' if api.gone is matching('^13') and symbol is
    matching('^(?i:cub|thrust|cuda)(::|_)') and symbol is not matching('^CUDA_') }} removed {{ symbol }}.
  fix: >-
    {{ replacement or 'Port the code to what the release notes of CUDA ' ~ api.gone ~ ' name as its replacement.' }}
    Otherwise stay on a toolkit before {{ api.gone }}.
  example: |
    main.cu(6): error: class "cudaDeviceProp" has no member "clockRate"

- id: name-removed
  match: '["'']PFN_(?<name>cu[A-Za-z0-9]+)(?:" is undefined|'' was not declared|'' does not name)'
  cuda: '>=13'
  when: api
  cause: CUDA 13.0 removed the unversioned function pointer types of <cudaTypedefs.h>, such as PFN_{{ name }}.
  fix: >-
    Use the type with its version suffix, such as PFN_cuTensorMapEncodeTiled_v12000, and look the function up with
    cudaGetDriverEntryPointByVersion.
  example: |
    main.cu(2): error: identifier "PFN_cuTensorMapEncodeTiled" is undefined

- id: name-removed
  match: 'cudaPointerAttributes["''].* has no member (?:named )?["''](?<field>memoryType|isManaged)'
  cause: CUDA 11.0 removed cudaPointerAttributes::{{ field }}.
  fix: Read the field type, which is cudaMemoryTypeManaged for managed memory.
  example: |
    main.cu(4): error: class "cudaPointerAttributes" has no member "memoryType"

- id: name-removed
  match: *missing-name
  when: >-
    name is matching('^npp([GS]etStream|[is].*_\\d+[usf])') and name is not matching('_Ctx$') and api and '12.9' is
    before(cuda)
  cause: CUDA 13.0 removed the NPP functions that take no stream context, such as {{ name }}.
  fix: Call the variants that end in _Ctx, and fill in an NppStreamContext for them from cudaGetDeviceProperties.
  example: |
    /usr/local/cuda-13.0/bin/nvcc -c main.cu
    main.cu(4): error: identifier "nppiResize_8u_C1R" is undefined

- id: name-too-new
  match: *missing-name
  independent: true
  when: api.too_new
  cause: CUDA {{ cuda }} is too old for {{ symbol }}, which CUDA {{ api.added }} has.
  fix: >-
    Use a newer toolkit: CUDA {{ api.added }} or later{% if api.sm %}, for sm_{{ api.sm }} or later{% endif %}. Or guard
    the code with CUDART_VERSION and give older toolkits a fallback.
  example: |
    /usr/local/cuda-12.0/bin/nvcc -c main.cu
    main.cu(6): error: identifier "cudaGraphConditionalHandle" is undefined

- id: needs-newer-arch
  match: *missing-name
  when: api.sm and (not sm or sm < api.sm) and not (api.header is matching('cuda_(fp|bf)16') and '12.1' is before(cuda))
  cause: >-
    {{ symbol }} is declared{% if api.header != 'cuda_runtime.h' %} by <{{ api.header }}>{% endif %} only for compute
    capability {{ generation.capability }} ({{ generation.name }}) and later{% if api.added and not cuda %}, and needs a
    toolkit such as CUDA {{ api.added }}{% endif %}.
  fix: >-
    {{ 'Build' if api.header == 'cuda_runtime.h' else 'Include that header and build' }} for sm_{{ api.sm }}
    (compute_{{ api.sm }}) or later, or guard the code with #if __CUDA_ARCH__ >= {{ api.sm }}0 and give older GPUs a
    fallback.
  example: |
    main.cu(3): error: identifier "__reduce_add_sync" is undefined

- id: name-too-new
  match: *missing-name
  when: >-
    api.added and not cuda and (api.header == 'cuda_runtime.h' and 'error: ' in message and message is
    matching('\\(\\d+\\): error') or scope and symbol is matching('^cuda[A-Z]'))
  cause: This toolkit is too old for {{ symbol }}, which CUDA {{ api.added }} has.
  fix: >-
    Use a newer toolkit: CUDA {{ api.added }} or later. Or guard the code with CUDART_VERSION and give older toolkits a
    fallback.
  example: |
    main.cu(6): error: identifier "cudaGraphConditionalHandle" is undefined

- id: header-not-included
  match: *missing-name
  when: >-
    api.header and 'undefined reference' not in message and (api.header != 'cuda_runtime.h' or message is not
    matching('\\.cuh?\\(\\d+\\): error'))
  cause: >-
    {{ symbol }} is declared in <{{ api.header }}>, which is not included{% if api.added and not cuda %}, or else the
    toolkit is too old: CUDA {{ api.added }} has it{% elif cuda is before('11.2') %}, or else only by a newer toolkit
    than {{ cuda }}{% endif %}.{% if '::' in symbol %} A missing include can go unnoticed until a release drops a
    transitive one.{% endif %}
  fix: >-
    Add #include <{{ {'cub': 'cub/cub.cuh', 'thrust': 'thrust/device_vector.h'}[symbol] or api.header
    }}>{% if api.added and not cuda %}, and use a newer toolkit (CUDA {{ api.added }} or later) if that is not
    enough{% endif %}.
  add: "-include {{ {'cub': 'cub/cub.cuh', 'thrust': 'thrust/device_vector.h'}[symbol] or api.header }}"
  example: |
    main.cu(5): error: namespace "thrust" has no member "sort"

- id: header-not-included
  match: *missing-name
  when: standard_header and 'device code' not in message and 'undefined reference' not in message
  cause: >-
    The standard header that declares {{ symbol }} is not included. A missing include can go unnoticed until a new toolkit
    or host compiler drops a transitive one.
  fix: "Add #include <{{ standard_header }}>."
  add: -include {{ standard_header }}
  example: |
    main.cu(2): error: identifier "uint32_t" is undefined

- id: signature-changed
  match:
    - 'too (?:few|many) arguments|is incompatible with parameter of type'
    - 'no suitable (?:constructor|conversion|user-defined)|no instance of overloaded function|cannot convert'
    - 'could not convert|invalid conversion from|no matching function for call|function does not take'
  near: '(?:(?:parameter of type|["''] to) ["''](?:const )?(?<type>(?:cuda|CU)\w+)|$)'
  when: change and cuda is not before(change.version)
  cause: >-
    CUDA {{ change.version }} changed the signature of
    {{ 'functions such as ' if not change.is_called }}{{ change.function }}. Its parameters were ({{ change.old }}) and
    are now ({{ change.new }}).
  fix: >-
    {{ change.advice or 'Pass the new arguments.' }} To build with older toolkits too, choose the call with #if {{
    'CUDA_VERSION' if change.function is matching('^cu[A-Z]') else 'CUDART_VERSION' }} >= {{ change.encoded }}.
  independent: true
  example: |
    main.cu(7): error: too few arguments in function call
          cuCtxCreate_v4(&context, 0, gpu);
                                         ^

- id: signature-changed
  match:
    - 'too (?:few|many) arguments|is incompatible with parameter of type'
    - 'no suitable (?:constructor|conversion|user-defined)|no instance of overloaded function'
  when: change.is_called and cuda is before(change.version)
  cause: >-
    The call does not fit the signature of {{ change.function }} in CUDA {{ cuda }}, which is ({{ change.old }}). Only
    from CUDA {{ change.version }} on is it ({{ change.new }}).
  fix: Use a newer toolkit, or pass the older arguments where CUDART_VERSION is below {{ change.encoded }}.
  example: |
    /usr/local/cuda-12.8/bin/nvcc -c main.cu
    main.cu(7): error: too many arguments in function call
          cuCtxCreate_v2(&context, nullptr, 0, gpu);
                                               ^

- id: signature-changed
  match: 'argument of type "(?:CUgraphNode|cudaGraphNode_t) \*".* is incompatible with parameter of type "unsigned long long"'
  cuda: '>=12'
  cause: CUDA 12.0 changed the signature of cuGraphInstantiate and cudaGraphInstantiate, which now take three arguments.
  fix: >-
    Pass flags of 0 in place of the error node and log buffer, or call cuGraphInstantiateWithFlags or
    cudaGraphInstantiateWithFlags on every version.
  example: |
    main.cu(2): error: argument of type "CUgraphNode *" is incompatible with parameter of type "unsigned long long"

- id: signature-changed
  match: 'no instance of (?:overloaded function|function template) "cub::(?:\w+::)?(?<function>Device\w+::\w+)" matches'
  near: 'argument types are: \([^)]*, bool\)'
  cuda: '>=13'
  cause: >-
    CUDA 13.0 (CCCL 3) removed the last parameter, debug_synchronous, from CUB's device algorithms such as
    {{ function }}.
  fix: Drop that argument. To get its effect, define CUB_DEBUG_SYNC.
  example: |
    main.cu(2): error: no instance of function template "cub::DeviceReduce::Sum" matches the argument list
                argument types are: (std::nullptr_t, size_t, int *, int *, int, int, bool)

- id: header-removed
  match: &missing-header
    - '(?:error: |: )(?<name>[\w./+-]+): No such file or directory'
    - '(?:cannot|could not) open (?:source|include) file:? ["''](?<name__2>[^"'']+)["'']'
    - '''(?<name__3>[^'']+)'' file not found'
  when: header.removed
  cause: CUDA {{ header.gone }} removed the header <{{ name }}>.
  fix: >-
    {{ replacement or 'Remove the #include, and include the public header for what the code uses.' }}
  example: |
    main.cu:1:10: fatal error: nvToolsExt.h: No such file or directory

- id: header-too-new
  match: *missing-header
  when: header.too_new or header.added and not cuda and message is matching('\\.cuh?[:(]')
  cause: >-
    This toolkit is too old for the header <{{ name }}>, which CUDA {{ header.added }}
    has{% if not cuda and header.package != 'cuda-cudart-dev' %}, or its package {{ header.package }} is not
    installed{% endif %}.
  fix: >-
    Use a newer toolkit: CUDA {{ header.added }} or later. Or guard the include with __has_include.
  example: |
    main.cu:1:10: fatal error: cuda_fp4.h: No such file or directory

- id: cccl-headers-moved
  match: *missing-header
  when: header.package == 'cuda-cccl' and cuda is not before('13.0')
  cause: >-
    The compiler does not find <{{ name }}>. CUDA 13.0 moved Thrust, CUB and libcu++ to include/cccl, which only nvcc
    searches by itself.
  fix: >-
    Add -I$CUDA_HOME/include/cccl (-I$CUDA_HOME/include before 13.0), or link CCCL::CCCL in CMake. If it is not there,
    install the cuda-cccl package.
  example: |
    main.cpp:1:10: fatal error: thrust/complex.h: No such file or directory

- id: header-not-found
  match: *missing-header
  when: header
  cause: >-
    The compiler does not find <{{ name }}>: the toolkit's include folder is not on its include path, or that part of
    the toolkit is not installed{% if cuda is before('11.2') %}, or only a newer toolkit than {{ cuda }} has
    it{% endif %}.
  fix: >-
    Compile with nvcc or add -I$CUDA_HOME/include (in CMake, link CUDA::toolkit). If the file is not there, install it:
    conda's package is {{ header.package }}.
  example: |
    main.cpp:1:10: fatal error: cublas_v2.h: No such file or directory

- id: header-not-in-toolkit
  match: *missing-header
  when: replacement
  cause: >-
    <{{ name }}> is not part of the CUDA toolkit.
  fix: >-
    {{ replacement }}
  example: |
    main.cu:1:10: fatal error: helper_cuda.h: No such file or directory

- id: nvrtc-has-no-host-headers
  match: '(?:cannot|could not) open source file "(?<name>std\w+\.h|math\.h|c(?:std\w+|math|float|limits|assert)|type_traits|limits|utility)"'
  cause: NVRTC searches no system folders, so it does not find <{{ name }}>.
  fix: Drop the include, or use libcu++ (<cuda/std/...>) and pass the toolkit's include folder with -I.
  example: |
    kernel.cu(1): catastrophic error: cannot open source file "stdint.h"

- id: cublas-headers-mixed
  match: 'error to include both cublas\.h and cublas_v2\.h'
  cause: The legacy cuBLAS header and the current one are both included, which CUDA 12 refuses.
  fix: Include only <cublas_v2.h>, and remove <cublas.h>.
  example: |
    cublas_v2.h:59:2: error: #error "It is an error to include both cublas.h and cublas_v2.h"

- id: cccl-versions-mixed
  match:
    - 'version of CUB in your include path is not compatible|CUDA compiler and CUDA toolkit headers are incompatible'
  cause: >-
    Headers from two releases are mixed: another copy of CUB, Thrust or the toolkit's headers is on the include path.
  fix: Remove the extra -I folder or bundled copy, so that the compiler and all headers come from one release.
  example: |
    config.h:78:2: error: #error The version of CUB in your include path is not compatible with this release of Thrust.

- id: macro-removed
  match: '__CUDACC_VER__ is no longer supported'
  cause: CUDA 9.0 removed the macro __CUDACC_VER__, which old versions of Eigen and Boost use.
  fix: Use __CUDACC_VER_MAJOR__ and __CUDACC_VER_MINOR__, or update the library that uses it.
  example: |
    common_functions.h:64:24: error: token ""__CUDACC_VER__ is no longer supported."" is not valid in preprocessor expressions

- id: deprecated-as-error
  match:
    - '(?:function|class|variable|type|typedef) "(?<name>[^"]+)".* was declared deprecated'
    - '''(?:[^'' (]+ )*(?<name__2>[\w:]+)[^'']*'' is deprecated'
  when: api or symbol is matching('^(cub|thrust|cuda)::|^(u?long(long)?|double)4$')
  cause: >-
    {{ symbol }} is deprecated in this toolkit, and the build treats warnings as errors (-Werror).
  fix: >-
    {{ replacement or 'Use the replacement that the message or the header names.' }} Until then, pass
    -Wno-deprecated-declarations.
  example: |
    main.cu:4:22: error: 'cudaError_t cudaThreadSynchronize()' is deprecated [-Werror=deprecated-declarations]
