project('prefix-sum', 'cpp', 'cuda', default_options: ['cpp_std=c++17'])

scan = static_library('scan', 'src/scan.cu')
test_scan = executable('test_scan', 'tests/test_scan.cu', link_with: scan, include_directories: 'src')

test('one warp', test_scan, args: ['32'])
test('part of a warp', test_scan, args: ['5'])
test('too many values', test_scan, args: ['33'], should_fail: true)
