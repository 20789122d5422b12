"""stanch.h, and programs with no Python in them."""

import sys

import pytest

from harness import HEALTHY, PROJECT, path_of

KIB = 1024
EXAMPLES = PROJECT / "examples"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
HEADERS = "#include <signal.h>\n#include <stdlib.h>\n#include <stanch.h>\n"


def build(stanch, source, *flags, output="program"):
    """With the header that the package ships."""
    include = stanch.execute(sys.executable, "-c", "import stanch; print(stanch.get_include())").out.strip()
    compiler = "c++" if source.suffix == ".cpp" else "cc"
    result = stanch.execute(compiler, "-g", f"-I{include}", *STRICT, *flags, source, "-o", output, "-pthread", "-ldl")
    assert result.status == 0, result.err
    return stanch.folder / output


def run_c(stanch, body, before=""):
    return stanch.run_command(build(stanch, stanch.write("a.c", f"{HEADERS}{before}\nint main(void) {{{body}}}\n")))


def functions_of(finding):
    return [place["function"] for place in finding["allocated_at"]]


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-fno-pie", "-no-pie"]])
def test_pool_example(stanch, flags):
    program = build(stanch, EXAMPLES / "pool_server.c", *flags)
    assert stanch.execute(program).out == "served 30 of 60\n"
    result = stanch.run_command(program)
    leak, scope = result.findings
    assert (leak["kind"], leak["bytes_per_step"]) == ("native-leak", pytest.approx(32 * KIB, rel=0.05))
    assert (scope["kind"], scope["scope"]["name"], scope["scope"]["count"]) == ("open-scope", "transaction", 30)
    assert "main" in functions_of(scope) or "transaction_begin" in functions_of(scope)
    assert result.report["step"] == {"source": "explicit", "count": 60}
    assert 'stanch_scope_begin("transaction", buffer);' in result.err, "`tools/get libdw` installs what finds lines"
    assert stanch.run_command(program, "--fixed").verdict == "clean"


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_shared_ptr_example(stanch, level):
    program = build(stanch, EXAMPLES / "shared_cycle.cpp", level)
    finding = stanch.run_command("sh", "-c", f"{program}; true").only("unbreakable-cycle")
    assert {"Session", "Connection"} <= {hop["object"] for hop in finding["path"]}
    assert finding["bytes_per_step"] == pytest.approx(256 * KIB, rel=0.01)
    assert "std::weak_ptr" in finding["advice"]
    assert stanch.run_command(program, "--fixed").verdict == "clean"


def test_header_adds_no_dependency_and_works_when_linked_statically(stanch):
    assert stanch.execute(build(stanch, EXAMPLES / "pool_server.c", "-std=c99", "-static")).status == 0
    assert "stanch" not in stanch.execute("ldd", build(stanch, EXAMPLES / "pool_server.c")).out


def test_static_holder_is_named(stanch):
    body = "for (int i = 0; i < 30; i++) { rows[i] = malloc(1 << 20); stanch_step(); }"
    assert "static rows" in path_of(run_c(stanch, body, "void *rows[30];").only("growth"))


@pytest.mark.parametrize("push", ["push_back", "push_front"])
def test_every_item_of_a_deque_is_held(stanch, push):
    source = f"""
        #include <deque>
        #include <stanch.h>
        std::deque<char *> *queue = new std::deque<char *>;
        int main() {{
            for (int step = 0; step < 20; step++, stanch_step()) queue->{push}(new char[1 << 16]);
        }}
    """
    finding = stanch.run_command(build(stanch, stanch.write("a.cpp", source))).only("growth")
    assert finding["path"][0]["object"] == "static queue"
    assert finding["bytes_per_step"] == pytest.approx(64 * KIB, rel=0.02)


def test_free_lists_of_malloc_hold_nothing(stanch):
    """Each lost block is followed by a free chunk, in a bin of its own."""
    body = """
        void *gap = NULL;
        for (size_t i = 0; i < 20; i++) {
            *(volatile char *)malloc(8008) = 1;
            void *next = malloc(1100 + 64 * i);
            *(volatile char *)malloc(8008) = 1;
            free(gap);
            gap = next;
            stanch_step();
        }
    """
    findings = run_c(stanch, body).findings
    assert {found["kind"] for found in findings} == {"native-leak"}
    assert sum(found["bytes_per_step"] for found in findings) == pytest.approx(2 * 8008, rel=0.02)


def test_callers_of_one_wrapper_are_told_apart(stanch):
    before = """
        void *rows[30];
        static void *take(void) { return malloc(1 << 20); }
        static void leaky(int i) { rows[i] = take(); }
        static void tidy(int i) { rows[i] = take(); free(rows[i]); }
    """
    finding = run_c(stanch, "for (int i = 0; i < 30; i++) { tidy(i); leaky(i); stanch_step(); }", before).only("growth")
    assert functions_of(finding)[:3] == ["take", "leaky", "main"]


def test_tiny_blocks_of_a_pool_hold_what_they_point_to(stanch):
    before = "struct node { struct node *next; void *data; } *head;"
    body = """
        struct node *slab = malloc(30 * sizeof(*slab));
        for (int i = 0; i < 30; i++) {
            stanch_block_allocated(&slab[i], sizeof(*slab), STANCH_HOST);
            slab[i] = (struct node){head, malloc(1 << 20)};
            head = &slab[i];
            stanch_step();
        }
    """
    assert "static head" in path_of(run_c(stanch, body, before).only("growth"))


def test_region_that_is_removed_frees_its_blocks(stanch):
    body = """
        for (int i = 0; i < 30; i++) {
            char *arena = malloc(1 << 20), *volatile next = malloc((1 << 20) + i);
            stanch_region_added(arena, 1 << 20, STANCH_HOST);
            stanch_block_allocated(arena + 16 * i, 1 << 19, STANCH_HOST);
            stanch_region_removed(arena, 1 << 20, STANCH_HOST);
            free(arena), free(next);
            stanch_step();
        }
    """
    assert run_c(stanch, body).verdict == "clean"


def test_block_on_a_device_is_never_read(stanch):
    body = """
        for (size_t i = 0; i < 30; i++) {
            stanch_block_allocated(rows[i] = (void *)((i + 1024) << 32), 1 << 20, 1);
            stanch_step();
        }
    """
    finding = run_c(stanch, body, "void *rows[30];").only("growth")
    assert (finding["device"], finding["processes"][0]["device_index"]) == ("cuda", 1)


@pytest.mark.parametrize(
    ("ending", "count"),
    [
        ("stanch_scope_end(name, 0);", 0),
        ("stanch_scope_end(name, 0); stanch_scope_end(name, 0);", 0),
        ("stanch_scope_overdue(name, 0); stanch_step(); stanch_scope_end(name, 0); raise(SIGKILL);", 0),
        ("stanch_step(); raise(SIGKILL);", 0),
        ("stanch_scope_overdue(name, 0); stanch_step(); raise(SIGKILL);", 1),
        ("stanch_scope_begin(name, 0); stanch_scope_end(name, 0);", 1),
        ("stanch_scope_begin(name, name);", 2),
    ],
)
def test_scope_is_judged_by_how_the_run_was_left(stanch, ending, count):
    result = run_c(stanch, f'const char *name = "lock"; stanch_scope_begin(name, 0); {ending}')
    assert sum(finding["scope"]["count"] for finding in result.findings) == count


def test_bad_arguments_do_no_harm(stanch):
    body = """
        stanch_scope_end(NULL, NULL), stanch_block_freed(NULL), stanch_block_freed("x");
        stanch_block_allocated(NULL, 5, 0), stanch_block_allocated("x", (size_t)-1, 1000);
        stanch_region_removed("x", 9, STANCH_HOST), stanch_send(99, NULL, NULL, 0, 0);
        for (int i = 0; i < 12; i++) stanch_step();
    """
    result = run_c(stanch, body)
    assert (result.status, result.verdict) == (0, "clean")


def test_extension_in_a_python_job_has_its_exception_named(stanch):
    source = """
        #include <stdexcept>
        #include <stanch.h>
        extern "C" void query(int fails) try {
            stanch_scope_begin("query", nullptr);
            if (fails) throw std::out_of_range("no such row");
            stanch_scope_end("query", nullptr);
        } catch (const std::exception &) {}
    """
    build(stanch, stanch.write("a.cpp", source), "-shared", "-fPIC", output="a.so")
    job = "import ctypes\nquery = ctypes.CDLL('./a.so').query\nfor step in range(12):\n    query(step == 5)\n"
    finding = stanch.run_source(job).only("open-scope")
    assert finding["allocated_at"][0]["line"] == 4
    first = finding["scope"]["first_exception"]
    assert (first["type"], first["message"]) == ("std::out_of_range", "no such row")
    suppressions = stanch.write("known", "open-scope: query")
    assert not stanch.report("--suppressions", suppressions, "stanch-out").findings


def test_programs_around_a_python_job_are_its_helpers(stanch):
    program = build(stanch, EXAMPLES / "shared_cycle.cpp")
    job = stanch.write("job.py", f"import os\nos.system('{program}')\n" + HEALTHY)
    result = stanch.run_command("sh", "-c", f"{program}; {sys.executable} {job}")
    assert (result.verdict, len(result.report["processes"])) == ("clean", 1)


def test_program_beside_python_is_named(stanch):
    program = build(stanch, EXAMPLES / "shared_cycle.cpp", output="server")
    result = stanch.run_command("sh", "-c", f"{sys.executable} {stanch.write('job.py', HEALTHY)}; {program}")
    assert "server ran beside Python" in result.notes["other-program"]


@pytest.mark.slow
@pytest.mark.parametrize("grows", [True, False])
def test_program_that_python_starts_gets_a_note_if_it_grows(stanch, grows):
    """Each step waits until `stanch` has read some file, which it does to look at the job's processes."""
    source = f"""
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        int main(void) {{
            for (int step = 0; getchar() != EOF; step++) {{
                if ({int(grows)} || step < 3) printf("%p", memset(malloc(8 << 20), 1, 8 << 20));
                puts(""), fflush(stdout);
            }}
        }}
    """
    program = build(stanch, stanch.write("server.c", source), output="server")
    job = f"""
        import os, subprocess, time
        def reads():
            return int(open(f"/proc/{{os.getppid()}}/io").read().split("syscr:")[1].split()[0])
        with subprocess.Popen("{program}", stdin=-1, stdout=-1, bufsize=0) as server:
            for step in range(12):
                server.stdin.write(b".")
                server.stdout.readline()
                before = reads()
                while reads() == before:
                    time.sleep(0.01)
    """
    notes = stanch.run_source(job).notes
    assert notes.get("other-program", "").startswith("server, which the job started, grew by") == grows


def test_regions_that_pile_up_are_never_clean(stanch):
    body = "for (int i = 0; i < 40; i++) { stanch_region_added(malloc(1 << 20), 1 << 20, STANCH_HOST); stanch_step(); }"
    result = run_c(stanch, body)
    assert result.verdict == "inconclusive"
    assert "regions" in result.notes["reserved-growth"]


def test_header_before_a_region_keeps_its_pointers(stanch):
    before = "struct chunk { struct chunk *next; char *index; char data[1 << 16]; } *chunks;"
    body = """
        for (int i = 0; i < 30; i++) {
            struct chunk *chunk = malloc(sizeof(*chunk));
            chunk->next = chunks, chunk->index = malloc(1 << 20), chunks = chunk;
            stanch_region_added(chunk->data, sizeof(chunk->data), STANCH_HOST);
            stanch_step();
        }
    """
    assert "static chunks" in path_of(run_c(stanch, body, before).only("growth"))


def test_scopes_that_pile_up_until_a_signal_are_never_clean(stanch):
    body = 'for (size_t i = 0; i < 40; i++) { stanch_scope_begin("query", (void *)i); stanch_step(); } raise(SIGTERM);'
    result = run_c(stanch, body)
    assert result.verdict == "inconclusive"
    assert "query" in result.notes["piling-scopes"]


def test_thread_that_ends_inside_a_scope(stanch):
    before = '#include <pthread.h>\nstatic void *work(void *key) { stanch_scope_begin("query", key); return key; }'
    body = """
        for (size_t i = 0; i < 20; i++) {
            pthread_t thread;
            pthread_create(&thread, NULL, work, (void *)i), pthread_join(thread, NULL);
            stanch_step();
        }
        raise(SIGTERM);
    """
    assert run_c(stanch, body, before).only("open-scope")["scope"]["count"] >= 10


def test_thread_with_the_smallest_stack_survives(stanch):
    before = """
        #include <limits.h>
        #include <pthread.h>
        void *rows[40];
        static void *work(void *unused) { for (int i = 0; i < 40; i++) rows[i] = malloc(1 << 20); return unused; }
    """
    body = """
        pthread_t thread;
        pthread_attr_t attributes;
        pthread_attr_init(&attributes), pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
        pthread_create(&thread, &attributes, work, NULL), pthread_join(thread, NULL);
    """
    result = run_c(stanch, body, before)
    assert (result.status, result.verdict) == (0, "leak")


def test_program_with_address_sanitizer_still_runs(stanch):
    stanch.environment["ASAN_OPTIONS"] = "detect_leaks=0"
    result = stanch.run_command(build(stanch, EXAMPLES / "pool_server.c", "-fsanitize=address"))
    assert (result.status, result.verdict) == (0, "inconclusive")
    assert "uses AddressSanitizer" in result.err


def test_program_that_loads_the_cuda_driver_is_never_clean(stanch):
    build(stanch, stanch.write("driver.c", "int driver;\n"), "-shared", output="libcuda.so.1")
    body = 'dlopen("./libcuda.so.1", RTLD_NOW); for (int i = 0; i < 20; i++) stanch_step();'
    assert "CUDA" in run_c(stanch, body, "#include <dlfcn.h>").notes["unseen-device"]


def test_extension_with_a_second_cuda_runtime_is_never_clean(stanch):
    runtime = stanch.write("runtime.c", "int cudaMalloc(void) { return 1; }\n")
    user = stanch.write("user.c", "int cudaMalloc(void);\nint work(void) { return cudaMalloc(); }\n")
    for version in (12, 13):
        library = build(stanch, runtime, "-shared", "-fPIC", output=f"libcudart.so.{version}")
        build(stanch, user, "-shared", "-fPIC", "-Wl,--no-as-needed", library, output=f"user{version}.so")
    result = stanch.run_source("import ctypes\nctypes.CDLL('./user12.so'), ctypes.CDLL('./user13.so')\n" + HEALTHY)
    assert "second CUDA runtime" in result.notes["unseen-device"]


def test_leak_inside_one_long_call_from_python_has_its_native_stack(stanch):
    source = """
        #include <stdlib.h>
        #include <stanch.h>
        void *make_residual(void) { return calloc(1, 1 << 16); }
        void solve(void) { for (int step = 0; step < 60; step++) make_residual(), stanch_step(); }
    """
    built = stanch.execute("cc", "-shared", "-fPIC", f"-I{PROJECT}/include", stanch.write("a.c", source), "-o", "a.so")
    assert built.status == 0, built.err
    result = stanch.run_source("import ctypes\nctypes.CDLL('./a.so').solve()\nprint(len([]))")
    result.only("native-leak")
    assert "make_residual" in result.err


@pytest.mark.parametrize("blocks", [10, 70])
def test_each_check_has_native_stacks_of_its_own(stanch, blocks):
    source = "#include <stdlib.h>\n" + "".join(
        f"void lose_{number}(void) {{ *(char *)malloc(1 << 16) = {number}; }}\n" for number in range(3)
    )
    build(stanch, stanch.write("a.c", source), "-shared", "-fPIC", output="a.so")
    stanch.python_source(f"""
        import ctypes, stanch
        library = ctypes.CDLL("./a.so")
        for name in "lose_0", "lose_1", "lose_2":
            lose = library[name]
            lose.restype = None
            (finding,) = stanch.check(lambda: [lose() for _ in range({blocks})]).findings
            assert name in finding["native_stack"][0], finding
    """)
