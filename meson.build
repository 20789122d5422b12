project(
  'stanch', 'c',
  version: '0.3.0',
  meson_version: '>=1.1',
  default_options: ['c_std=c11', 'warning_level=2', 'optimization=2'],
)

if host_machine.system() != 'linux'
  error('Stanch needs Linux with glibc.')
endif

python = import('python').find_installation(pure: false)
if python.get_variable('Py_GIL_DISABLED', 0) == 1
  error('Stanch does not support free-threaded Python. Install it for a build of Python with the GIL.')
endif
python_headers = python.dependency().partial_dependency(compile_args: true, includes: true).as_system()
package = python.get_install_dir() / 'stanch'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSTANCH_VERSION="@0@"'.format(meson.project_version()),
  '-DPYTHON_VERSION="@0@"'.format(python.language_version()),
  '-fvisibility=hidden',
  '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
  language: 'c',
)
source = include_directories('src', 'include')
loader = meson.get_compiler('c').find_library('dl', required: false)

base = files(
  'src/base/elf.c', 'src/base/file.c', 'src/base/map.c', 'src/base/memory.c', 'src/base/names.c', 'src/base/stamp.c',
  'src/base/symbols.c', 'src/base/text.c', 'src/base/vec.c',
)
graph = files(
  'src/graph/components.c', 'src/graph/counts.c', 'src/graph/dominators.c', 'src/graph/fates.c', 'src/graph/graph.c',
  'src/graph/paths.c',
)
trend = files(
  'src/trend/histories.c', 'src/trend/interludes.c', 'src/trend/rise.c', 'src/trend/stretches.c',
  'src/trend/suspects.c', 'src/trend/timeline.c',
)
record = files(
  'src/record/broker.c',
  'src/record/entries.c', 'src/record/folder.c', 'src/record/graph_file.c', 'src/record/tables.c',
  'src/record/timeline_file.c',
)
in_every_job = files(
  'src/agent/agent.c', 'src/agent/alarms.c', 'src/agent/ceiling.c', 'src/agent/clocks.c', 'src/agent/exceptions.c',
  'src/agent/child_memory.c', 'src/agent/clone_memory.c', 'src/agent/pinned.c', 'src/agent/data_libraries.c', 'src/agent/mapped_blocks.c',
  'src/agent/forks.c', 'src/agent/gauges.c', 'src/agent/headroom.c', 'src/agent/hooks.c', 'src/agent/identity.c',
  'src/agent/imports.c', 'src/agent/lasting.c', 'src/agent/ledger.c', 'src/agent/loader.c', 'src/agent/losses.c',
  'src/agent/marks.c', 'src/agent/native_stacks.c', 'src/agent/own_blocks.c', 'src/agent/reserves.c',
  'src/agent/retreat.c', 'src/agent/rivals.c', 'src/agent/scopes.c', 'src/agent/shadow.c', 'src/agent/sites.c',
  'src/agent/snapshot.c', 'src/agent/snapshot_child.c', 'src/agent/tallies.c', 'src/agent/watch.c', 'src/heap/blocks.c',
  'src/heap/bookkeeping.c', 'src/heap/containers.c', 'src/heap/glibc.c', 'src/heap/guard.c', 'src/heap/heap.c',
  'src/heap/mappings.c', 'src/heap/natives.c', 'src/heap/older.c', 'src/heap/rtti.c', 'src/heap/statics.c',
  'src/heap/torch_edges.c', 'src/heap/torch_layout.c',
)
with_python = files(
  'src/agent/gpu/cuda_memory.c', 'src/agent/gpu/cuda_pools.c', 'src/agent/gpu/cuda_slots.c',
  'src/agent/gpu/cuda_stubs.S', 'src/agent/gpu/devices.c', 'src/agent/gpu/warp.c', 'src/agent/python/backward.c',
  'src/agent/python/language.c', 'src/agent/python/late.c', 'src/agent/python/optimizers.c',
  'src/agent/python/pooled.c', 'src/agent/python/safe_point.c', 'src/agent/python/session.c',
  'src/agent/python/stack_builder.c', 'src/agent/python/stacks.c', 'src/agent/python/torch_watch.c',
  'src/agent/python/turns.c', 'src/contain/anatomy.c', 'src/contain/census.c', 'src/contain/contain.c',
  'src/contain/keepsakes.c', 'src/contain/maybe_links.c', 'src/contain/pacing.c', 'src/contain/plain_calls.c',
  'src/contain/proof.c', 'src/contain/severance.c', 'src/contain/side_thread.c', 'src/contain/lock_waits.c', 'src/contain/torch_links.c', 'src/heap/arrays.c',
  'src/heap/calibrate.c', 'src/heap/cpython.c', 'src/heap/cpython_loops.c', 'src/heap/objects.c',
  'src/heap/references.c', 'src/heap/roots.c', 'src/heap/script.c', 'src/heap/user_code.c', 'src/python/module.c',
)
without_python = files(
  'src/agent/bare/language.c', 'src/agent/bare/safe_point.c', 'src/agent/bare/stacks.c', 'src/agent/bare/turns.c',
  'src/heap/no_python.c',
)
diagnose = files(
  'src/diagnose/advice.c', 'src/diagnose/advice_rules.c', 'src/diagnose/analysis.c', 'src/diagnose/breakdown.c',
  'src/diagnose/causes.c', 'src/diagnose/charts.c', 'src/diagnose/comparison.c', 'src/diagnose/containment.c',
  'src/diagnose/coverage.c', 'src/diagnose/cpp_names.c', 'src/diagnose/describe.c', 'src/diagnose/evidence.c',
  'src/diagnose/exhibit.c', 'src/diagnose/finding.c', 'src/diagnose/forecast.c', 'src/diagnose/fork_hazard.c',
  'src/diagnose/job.c', 'src/diagnose/known_leaks.c', 'src/diagnose/member.c', 'src/diagnose/merge.c',
  'src/diagnose/native_lines.c', 'src/diagnose/open_scopes.c', 'src/diagnose/outside.c', 'src/diagnose/positions.c',
  'src/diagnose/process.c', 'src/diagnose/questions.c', 'src/diagnose/reading.c', 'src/diagnose/reserved.c',
  'src/diagnose/retainers.c', 'src/diagnose/route.c', 'src/diagnose/stored.c', 'src/diagnose/suppressions.c',
)
report = files(
  'src/report/changes.c', 'src/report/heapsnapshot.c', 'src/report/html/cards.c', 'src/report/html/figures.c',
  'src/report/html/html.c', 'src/report/html/markup.c', 'src/report/html/tables.c', 'src/report/json.c',
  'src/report/page.c', 'src/report/phrases.c', 'src/report/plot.c', 'src/report/pprof.c', 'src/report/prometheus.c',
  'src/report/shares.c', 'src/report/sketch.c', 'src/report/sources.c', 'src/report/terminal.c',
  'src/report/whereabouts.c',
)
cli = files(
  'src/cli/broker_server.c',
  'src/cli/answer.c', 'src/cli/attach.c', 'src/cli/chores.c', 'src/cli/cli.c', 'src/cli/diff.c', 'src/cli/doctor.c',
  'src/cli/early.c', 'src/cli/explain.c', 'src/cli/exports.c', 'src/cli/judging.c', 'src/cli/launch.c',
  'src/cli/main.c', 'src/cli/outputs.c', 'src/cli/progress.c', 'src/cli/query.c', 'src/cli/reach.c', 'src/cli/report.c',
  'src/cli/run.c', 'src/cli/signals.c', 'src/cli/snapshot.c',
)

core = static_library('core', base, graph, trend, record, include_directories: source, pic: true)
style = configuration_data()
style.set_quoted('STYLE_SHEET', ' '.join(import('fs').read('src/report/html/style.css').split()))
style_sheet = configure_file(output: 'style_sheet.h', configuration: style)
analysis = static_library('analysis', diagnose, report, style_sheet, include_directories: source, link_with: core, dependencies: loader)

executable('_stanch', cli, include_directories: source, link_with: analysis, install: true, install_dir: package)

shared_library(
  'stanch_preload', 'src/preload/choice.c', 'src/preload/preload.c',
  include_directories: source, link_with: core, dependencies: loader, install: true, install_dir: package,
)

# The hooks run on every allocation and span several files, so they are optimised as one. The unwinder is a private
# copy, which shares no lock with the job's own exceptions.
foreach name, own : {'stanch_agent': with_python, 'stanch_agent_bare': without_python}
  shared_module(
    name, in_every_job, own,
    include_directories: source,
    link_with: core,
    dependencies: [python_headers, loader, dependency('threads')],
    c_args: ['-fno-plt'],
    link_args: ['-static-libgcc', '-Wl,-z,now'],
    override_options: ['b_lto=true'],
    install: true, install_dir: package,
  )
endforeach

install_data('include/stanch.h', install_dir: package / 'include')
python.install_sources(
  'python/stanch/__init__.py', 'python/stanch/__main__.py', 'python/stanch/_agent.pyi', 'python/stanch/_api.py',
  'python/stanch/_attach.py', 'python/stanch/_collector.py', 'python/stanch/_contain.py',
  'python/stanch/_generators.py', 'python/stanch/_knock.py', 'python/stanch/_probe.py',
  'python/stanch/_pytest_checks.py', 'python/stanch/_pytest_plugin.py', 'python/stanch/_results.py',
  'python/stanch/_selfcheck.py', 'python/stanch/_session.py', 'python/stanch/_vetting.py', 'python/stanch/py.typed',
  'python/stanch/report.schema.json',
  subdir: 'stanch',
)

if get_option('unit_tests')
  subdir('tests/unit')
  subdir('tests/fuzz')
endif
