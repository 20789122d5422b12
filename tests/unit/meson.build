cmocka = meson.get_compiler('c').find_library('cmocka')
builder = static_library('builder', 'builder.c', include_directories: source)

from_agent = {
  'headroom': files('../../src/agent/snapshot/headroom.c'),
  'inert_parts': files('../../src/heap/inert_parts.c'),
  'cuda_stubs': files('../../src/agent/gpu/cuda_stubs.S'),
  'shadow': files('../../src/agent/ledger/shadow.c'),
}

foreach name : [
  'bounds', 'cuda_stubs', 'diagnosis', 'dominators', 'fates', 'headroom', 'inert_parts', 'map', 'record', 'rise', 'shadow',
  'suppressions', 'text', 'validators',
]
  extra = from_agent.get(name, [])
  program = executable(
    'test_' + name, 'test_' + name + '.c', extra,
    include_directories: source, link_with: [builder, analysis], dependencies: cmocka,
  )
  test(name, program, timeout: 900)
endforeach

replayed = files('../../src/base/mappings.c')
foreach name : [
  'core/agent', 'core/allocator_table', 'core/forked_children', 'core/identity', 'core/recording', 'core/safe_point',
  'core/stable_table', 'core/stop_mark', 'ledger/deaths', 'ledger/ledger', 'ledger/reserves', 'ledger/shadow', 'ledger/sites',
  'ledger/high_water', 'ledger/tallies', 'steps/clocks', 'steps/optimizers', 'steps/scopes', 'steps/stop_at', 'steps/turns_python',
  'snapshot/trend_review', 'alloc/tracking', 'ledger/steady_sites',
]
  replayed += files('../../src/agent' / name + '.c')
endforeach
replay = static_library('replay', 'replay.c', replayed, include_directories: source)
foreach name : ['snapshot_policy', 'steady_sites', 'steps', 'suspects']
  test(name, executable(
    'test_' + name, 'test_' + name + '.c',
    include_directories: source, link_with: [replay, core], dependencies: [cmocka, dependency('threads')],
  ), timeout: 900)
endforeach

# The test counts the branches that this copy takes. It comes before the plain one.
counted = static_library(
  'counted', graph, '../../src/diagnose/holders/analysis.c', '../../src/diagnose/holders/causes.c', '../../src/diagnose/explain/describe.c',
  '../../src/diagnose/explain/evidence.c', '../../src/diagnose/holders/positions.c', '../../src/diagnose/explain/holder_path.c',
  include_directories: source, c_args: '-fsanitize-coverage=trace-pc',
)
test('scale', executable(
  'test_scale', 'test_scale.c',
  include_directories: source, link_whole: counted, link_with: [builder, analysis], dependencies: cmocka,
), timeout: 900)

# tests/support/structures.py runs this. Naming it here has `meson test` build it.
list_fates = executable('list_fates', 'list_fates.c', include_directories: source, link_with: core)
test('list_fates needs a graph', list_fates, should_fail: true)

# The cases build these themselves. They are here so that the linter knows how to.
static_library(
  'case_extensions',
  '../cases/ext_buildvalue_extra_ref.c', '../cases/ext_opaque_container_ctx.c', '../cases/ext_unowned_buffer.c',
  dependencies: python_headers, c_args: ['-DREVISION=2', '-w'], build_by_default: false,
)

# tests/support/cuda_double.py builds this, and it too is here for the linter. CUDA's own headers declare what it exports.
cuda_double = []
foreach name : [
  'blas', 'calls', 'capture', 'copies', 'device', 'entry_points', 'errors', 'events', 'graphs', 'kernels',
  'management', 'memory', 'pools', 'regions', 'streams', 'virtual_memory',
]
  cuda_double += files('../cuda/double' / name + '.c')
endforeach
static_library('cuda_double', cuda_double, c_args: '-Wno-missing-prototypes', build_by_default: false)

add_languages('cpp', native: false)
static_library(
  'examples', '../../examples/pool_server.c', '../../examples/shared_cycle.cpp',
  include_directories: source, build_by_default: false,
)

# The tests of hostile surroundings and of threads build these.
static_library(
  'hostile', '../hostile/allocator_calls.c', '../hostile/churn.c', '../hostile/failing.c', '../hostile/forker.c', '../hostile/operators.cpp',
  '../hostile/spy.c', '../hostile/traverses.c', '../threads/driver.c', '../threads/pool.c', '../../bench/counter.c',
  include_directories: source, dependencies: python_headers, build_by_default: false,
)
