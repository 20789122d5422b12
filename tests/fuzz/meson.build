# tests/fuzz/run builds these, with clang. Elsewhere they are here for the linter.
options = files('../../src/cli/cli.c', '../../src/cli/exports.c', '../../src/cli/judging.c', '../../src/cli/job/signals.c')
fuzzing = static_library('fuzzing', 'target.c', options, include_directories: source, build_by_default: false)

foreach name, extra : {'records': ['pieces.c'], 'elf': [], 'suppressions': []}
  executable(
    name, name + '.c', extra,
    include_directories: source, link_with: [fuzzing, analysis], link_args: '-fsanitize=fuzzer', build_by_default: false,
  )
endforeach
