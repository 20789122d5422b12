project(
  'stanch', 'c',
  version: '0.4.1',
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
package = python.get_install_dir() / 'stanch'

# An agent is built for each of these Pythons.
pythons = {}
versions = []
foreach folder : get_option('python_headers')
  version = import('fs').name(folder).replace('python', '')
  versions += version
  pythons += {version: declare_dependency(compile_args: ['-isystem', folder])}
endforeach
if versions.length() == 0
  versions += python.language_version()
  pythons = {versions[0]: python.dependency().partial_dependency(compile_args: true, includes: true).as_system()}
endif
python_headers = pythons[versions[0]]

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSTANCH_VERSION="@0@"'.format(meson.project_version()),
  '-DPYTHON_VERSIONS="@0@"'.format(', '.join(versions)),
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
  'src/trend/histories.c', 'src/trend/loops.c', 'src/trend/rise.c', 'src/trend/snapshot_policy.c',
  'src/trend/stretches.c', 'src/trend/suspect.c', 'src/trend/suspects.c', 'src/trend/timeline.c',
)
record = files(
  'src/record/broker.c', 'src/record/entries.c', 'src/record/failure.c', 'src/record/folder.c',
  'src/record/graph_file.c', 'src/record/lifetime_file.c', 'src/record/tables.c', 'src/record/timeline_file.c',
)
in_every_job = files(
  'src/agent/alloc/address_limit.c', 'src/agent/alloc/cxx_exceptions.c', 'src/agent/alloc/forwarders.c',
  'src/agent/alloc/malloc_hooks.c', 'src/agent/alloc/mapped_blocks.c', 'src/agent/alloc/other_allocators.c',
  'src/agent/alloc/tracking.c', 'src/agent/api/c_api.c', 'src/agent/api/preloaded_start.c', 'src/agent/books/books.c',
  'src/agent/books/gauges.c', 'src/agent/books/page_audit.c', 'src/agent/books/resource_hooks.c',
  'src/agent/books/shared_files.c', 'src/agent/books/stocks.c', 'src/agent/core/agent.c',
  'src/agent/core/allocator_table.c', 'src/agent/core/forked_children.c', 'src/agent/core/got_hooks.c',
  'src/agent/core/identity.c', 'src/agent/core/recording.c', 'src/agent/core/safe_point.c',
  'src/agent/core/stable_table.c', 'src/agent/core/stop_mark.c', 'src/agent/ledger/custom_blocks.c',
  'src/agent/ledger/deaths.c', 'src/agent/ledger/ledger.c', 'src/agent/ledger/pinned_pages.c',
  'src/agent/ledger/reserves.c', 'src/agent/ledger/shadow.c', 'src/agent/ledger/sites.c', 'src/agent/ledger/tallies.c',
  'src/agent/ledger/tensor_tags.c', 'src/agent/models/dead_models.c', 'src/agent/process/process.c',
  'src/agent/ledger/high_water.c', 'src/agent/ledger/lifetimes.c', 'src/agent/ledger/steady_sites.c',
  'src/agent/peak/peak_watch.c', 'src/agent/snapshot/child_memory.c',
  'src/agent/snapshot/headroom.c', 'src/agent/snapshot/snapshot.c', 'src/agent/snapshot/snapshot_child.c',
  'src/agent/snapshot/trend_review.c', 'src/agent/snapshot/urgent_snapshots.c', 'src/agent/snapshot/withheld_data.c',
  'src/agent/stacks/backtraces.c', 'src/agent/steps/clocks.c', 'src/agent/steps/scopes.c', 'src/agent/steps/stop_at.c',
  'src/base/mappings.c', 'src/foreign/cxx/rtti.c', 'src/foreign/glibc/loader_locks.c',
  'src/foreign/glibc/malloc_chunks.c', 'src/foreign/glibc/thread_locals.c', 'src/foreign/torch/flight_recorder.c',
  'src/foreign/torch/layout.c', 'src/heap/block_index.c', 'src/heap/cuda_bookkeeping.c', 'src/heap/cxx_containers.c',
  'src/heap/fault_guard.c', 'src/heap/heap.c', 'src/heap/native_blocks.c', 'src/heap/native_roots.c',
  'src/heap/dead_models.c', 'src/heap/inert_parts.c', 'src/heap/older_blocks.c', 'src/heap/untracked_memory.c',
)
with_python = files(
  'src/agent/alloc/late_start.c', 'src/agent/alloc/pymalloc.c', 'src/agent/api/python_module.c',
  'src/agent/api/held_objects.c',
  'src/agent/api/session.c', 'src/agent/contain/census.c', 'src/agent/contain/contain.c',
  'src/agent/contain/cycle_breaking.c', 'src/agent/contain/lock_waits.c', 'src/agent/contain/owning_pointers.c',
  'src/agent/contain/pacing.c', 'src/agent/contain/proof.c', 'src/agent/contain/scanned_links.c',
  'src/agent/contain/shared_parts.c', 'src/agent/contain/side_thread.c', 'src/agent/contain/tensor_methods.c',
  'src/agent/contain/torch_links.c', 'src/agent/core/language_python.c', 'src/agent/gpu/cuda_memory.c',
  'src/agent/gpu/cuda_pools.c', 'src/agent/gpu/cuda_stubs.S', 'src/agent/gpu/cuda_vtable.c', 'src/agent/gpu/devices.c',
  'src/agent/gpu/warp.c', 'src/agent/models/modules.c', 'src/agent/process/safe_point_python.c',
  'src/agent/process/torch_import.c', 'src/agent/peak/tensor_uses.c', 'src/foreign/torch/uses.c',
  'src/foreign/torch/uses_stubs.S', 'src/agent/alloc/tensor_allocator.c', 'src/heap/mentions.c',
  'src/agent/stacks/autograd_threads.c', 'src/agent/stacks/dispatchers.c', 'src/agent/stacks/stack_builder.c',
  'src/agent/stacks/stacks_python.c', 'src/agent/steps/optimizers.c', 'src/agent/steps/turns_python.c',
  'src/foreign/cpython/bytecode.c', 'src/foreign/cpython/containers.c', 'src/foreign/cpython/collector.c',
  'src/foreign/cpython/frames.c', 'src/foreign/cpython/interpreter.c', 'src/foreign/cpython/objects.c',
  'src/foreign/cpython/layout.c', 'src/foreign/cpython/pending_calls.c', 'src/foreign/cpython/pools.c',
  'src/foreign/cpython/probe_runner.c', 'src/foreign/cpython/user_code.c', 'src/foreign/torch/calibration.c',
  'src/foreign/torch/functions.c', 'src/foreign/torch/wrapper_types.c', 'src/heap/numpy_arrays.c',
  'src/heap/python_objects.c', 'src/heap/python_references.c', 'src/heap/python_roots.c', 'src/heap/python_traverse.c',
  'src/heap/torch_edges.c',
)
without_python = files(
  'src/agent/core/language_native.c', 'src/agent/process/safe_point_native.c', 'src/agent/stacks/stacks_native.c',
  'src/agent/steps/turns_native.c', 'src/heap/no_python.c',
)
diagnose = files(
  'src/diagnose/advice/advice.c', 'src/diagnose/advice/advice_rules.c', 'src/diagnose/advice/known_leaks.c',
  'src/diagnose/advice/resource_advice.c', 'src/diagnose/cells.c', 'src/diagnose/checks/charts.c',
  'src/diagnose/checks/containment.c', 'src/diagnose/checks/fork_hazard.c', 'src/diagnose/checks/gauge_trends.c',
  'src/diagnose/checks/open_scopes.c', 'src/diagnose/checks/outcomes.c', 'src/diagnose/checks/piles.c',
  'src/diagnose/checks/process_findings.c', 'src/diagnose/checks/reserved_growth.c',
  'src/diagnose/checks/snapshot_reading.c', 'src/diagnose/explain/cpp_names.c', 'src/diagnose/explain/describe.c',
  'src/diagnose/explain/evidence.c', 'src/diagnose/explain/forecast.c', 'src/diagnose/explain/holder_path.c',
  'src/diagnose/explain/native_fields.c', 'src/diagnose/explain/native_lines.c', 'src/diagnose/explain/other_holders.c',
  'src/diagnose/explain/short_path.c', 'src/diagnose/explain/storing_line.c', 'src/diagnose/finding.c',
  'src/diagnose/holders/analysis.c', 'src/diagnose/holders/authors.c', 'src/diagnose/holders/bounds.c',
  'src/diagnose/holders/causes.c', 'src/diagnose/holders/cuts.c', 'src/diagnose/holders/growing_part.c',
  'src/diagnose/holders/holdings.c', 'src/diagnose/holders/models.c', 'src/diagnose/holders/positions.c',
  'src/diagnose/job/coverage.c', 'src/diagnose/job/findings_cache.c', 'src/diagnose/job/job.c',
  'src/diagnose/job/merge.c', 'src/diagnose/job/process_files.c', 'src/diagnose/job/suppressions.c',
  'src/diagnose/peak.c', 'src/diagnose/peaks/candidate.c', 'src/diagnose/peaks/letting_go.c',
  'src/diagnose/peaks/high_waters.c', 'src/diagnose/peaks/idle_buffers.c',
  'src/diagnose/peaks/outline.c', 'src/diagnose/peaks/peak_difference.c',
  'src/diagnose/peaks/peak_snapshot.c', 'src/diagnose/peaks/profile.c', 'src/diagnose/peaks/replay.c',
  'src/diagnose/peaks/saving_advice.c', 'src/diagnose/peaks/savings.c', 'src/diagnose/peaks/variables.c',
  'src/diagnose/queries/breakdown.c', 'src/diagnose/queries/comparison.c', 'src/diagnose/queries/left_behind.c',
  'src/diagnose/queries/reopened_record.c', 'src/diagnose/queries/retainers.c', 'src/diagnose/queries/top.c',
  'src/diagnose/queries/why.c',
)
report = files(
  'src/report/export/heapsnapshot.c', 'src/report/export/json.c', 'src/report/export/pprof.c',
  'src/report/export/prometheus.c', 'src/report/html/cards.c', 'src/report/html/figures.c', 'src/report/html/html.c',
  'src/report/html/markup.c', 'src/report/html/tables.c', 'src/report/phrases.c', 'src/report/plot.c',
  'src/report/process_names.c', 'src/report/sources.c', 'src/report/styled_text.c', 'src/report/text/breakdown_table.c',
  'src/report/export/json_peaks.c', 'src/report/html/peak_section.c', 'src/report/text/peak_report.c',
  'src/report/text/diff_report.c', 'src/report/text/terminal.c', 'src/report/text/text_chart.c',
)
cli = files(
  'src/cli/cli.c', 'src/cli/commands/api_helper.c', 'src/cli/commands/attach.c', 'src/cli/commands/diff.c',
  'src/cli/commands/doctor.c', 'src/cli/commands/explain.c', 'src/cli/commands/report.c', 'src/cli/commands/run.c',
  'src/cli/commands/snapshot.c', 'src/cli/exports.c', 'src/cli/job/background_tasks.c', 'src/cli/job/broker_server.c',
  'src/cli/job/connection.c', 'src/cli/job/device_meter.c', 'src/cli/job/early_finding.c', 'src/cli/job/final_report.c',
  'src/cli/job/launch.c', 'src/cli/job/signals.c', 'src/cli/judging.c', 'src/cli/main.c', 'src/cli/progress.c',
  'src/cli/query.c', 'src/cli/commands/completions.c', 'src/cli/job/other_programs.c',
)

core = static_library('core', base, graph, trend, record, include_directories: source, pic: true)
style = configuration_data()
style.set_quoted('STYLE_SHEET', ' '.join(import('fs').read('src/report/html/style.css').split()))
style_sheet = configure_file(output: 'style_sheet.h', configuration: style)
analysis = static_library('analysis', diagnose, report, style_sheet, include_directories: source, link_with: core, dependencies: loader)

executable('_stanch', cli, include_directories: source, link_with: analysis, install: true, install_dir: package)

shared_library(
  'stanch_preload', 'src/preload/agent_choice.c', 'src/preload/preload.c',
  include_directories: source, link_with: core, dependencies: loader, install: true, install_dir: package,
)

# The hooks run on every allocation and span several files, so they are optimised as one. The unwinder is a private
# copy, which shares no lock with the job's own exceptions.
as_agent = {'include_directories': source, 'c_args': ['-fno-plt'], 'override_options': ['b_lto=true']}
in_every_agent = static_library('in_every_agent', in_every_job, pic: true, build_by_default: false, kwargs: as_agent)
foreach name, headers : pythons + {'bare': []}
  shared_module(
    'stanch_agent_' + name, name == 'bare' ? without_python : with_python,
    objects: in_every_agent.extract_all_objects(recursive: false),
    link_with: core,
    dependencies: [headers, loader, dependency('threads')],
    link_args: ['-static-libgcc', '-Wl,-z,now'],
    install: true, install_dir: package,
    kwargs: as_agent,
  )
endforeach

install_data('completions/stanch.bash', 'completions/stanch.zsh', install_dir: package / 'completions')
install_data('include/stanch.h', install_dir: package / 'include')
python.install_sources(
  'python/stanch/__init__.py', 'python/stanch/__main__.py', 'python/stanch/_agent.pyi', 'python/stanch/_api.py',
  'python/stanch/_attach.py', 'python/stanch/_collector.py', 'python/stanch/_contain.py',
  'python/stanch/_generators.py', 'python/stanch/_knock.py', 'python/stanch/_known_cycles.py',
  'python/stanch/_notebook.py', 'python/stanch/_probe.py', 'python/stanch/_test_runner.py',
  'python/stanch/_pytest_checks.py', 'python/stanch/_pytest_plugin.py', 'python/stanch/_results.py',
  'python/stanch/_selfcheck.py', 'python/stanch/_session.py', 'python/stanch/_vetting.py', 'python/stanch/py.typed',
  'python/stanch/_baseline.py', 'python/stanch/_pytest_gate.py', 'python/stanch/_operators.py', 'python/stanch/report.schema.json',
  subdir: 'stanch',
)

if get_option('unit_tests')
  subdir('tests/unit')
  subdir('tests/fuzz')
endif
