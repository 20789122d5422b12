/* Runs a small job with planted leaks (python/stanch/_selfcheck.py) and says which of them Stanch found. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/job/launch.h"
#include "diagnose/explain/cpp_names.h"
#include "record/facts.h"
#include "report/styled_text.h"

static const char usage[] =
    "usage: stanch doctor [PYTHON]\n"
    "\n"
    "Runs a small job with planted leaks, and says what Stanch can and cannot see. PYTHON is\n"
    "the job's, if Stanch is installed for another. Exits 1 if something that should work does not.\n";

struct examination {
    struct page page;
    struct diagnosis diagnosis;
    struct timeline timeline;
    bool failed;
};

enum result { WORKS, LIMITED, BROKEN };

static void add_result(struct examination *examination, enum result result, const char *subject, const char *words) {
    static const char *const labels[] = {"ok", "no", "FAIL"};
    static const enum style styles[] = {GREEN, YELLOW, RED};
    page_add(&examination->page, styles[result], "%-5s", labels[result]);
    page_add(&examination->page, PLAIN, "%-15s", subject);
    page_add_paragraph(&examination->page, words);
    examination->failed |= result == BROKEN;
}

static void check_leak(struct examination *examination, const char *subject, enum kind kind, const char *pattern,
                       const char *leak) {
    bool found = false;
    vec_each(const struct finding, finding, &examination->diagnosis.findings) {
        text path = {0};
        finding_spell_path(&examination->diagnosis, finding, &path);
        found |= finding->kind == kind && text_matches(text_get(&path), pattern);
        vec_free(&path);
    }
    char words[256];
    TEXT_SET(words, "%s %s", found ? "found" : "did not find", leak);
    add_result(examination, found ? WORKS : BROKEN, subject, words);
}

static void check_torch(struct examination *examination) {
    const char *version = timeline_fact(&examination->timeline, FACT_TORCH);
    const char *calibration = timeline_fact(&examination->timeline, FACT_CALIBRATION);
    if (!version[0]) {
        add_result(examination, LIMITED, "PyTorch",
                   "cannot be imported by this Python; `stanch doctor PYTHON` checks another");
        return;
    }
    char words[512];
    bool calibrated = text_equal(calibration, CALIBRATED);
    TEXT_SET(words, "%s: its layout %s%s", version,
             calibrated ? "was measured" : "could not be measured: ", calibrated ? "" : calibration);
    add_result(examination, calibrated ? WORKS : BROKEN, "PyTorch", words);
    check_leak(examination, "tensors", KIND_GROWTH, "kept_tensors*Tensor", "a growing list of tensors");
    check_leak(examination, "C++ cycles", KIND_UNBREAKABLE_CYCLE, "AccumulateGrad",
               "a cycle through a gradient's history");
}

static void examine(struct examination *examination, const char *python) {
    char words[PATH_MAX];
    TEXT_SET(words, "%s; this Stanch watches Python " PYTHON_VERSIONS, python);
    bool is_watched = !diagnosis_has_note(&examination->diagnosis, NOTE_OTHER_PYTHON);
    add_result(examination, is_watched ? WORKS : BROKEN, "Python", words);
    if (!is_watched) return;
    check_leak(examination, "large blocks", KIND_GROWTH, "kept_buffers", "a growing list of buffers");
    check_leak(examination, "small objects", KIND_GROWTH, "kept_words", "a growing list of strings");
    check_torch(examination);
    cpp_name("N3c1010TensorImplE", words, sizeof(words));
    bool demangles = text_equal(words, "c10::TensorImpl");
    add_result(examination, demangles ? WORKS : LIMITED, "C++ names",
               demangles ? "are demangled by libstdc++" : "stay mangled, since libstdc++.so.6 is missing");
    add_result(examination, LIMITED, "other devices",
               "only CUDA memory is counted, and this check does not start CUDA; a job that uses ROCm, XPU or CuPy is "
               "never called clean");
    vec_each(const struct note, note, &examination->diagnosis.notes) {
        if (note->inconclusive)
            add_result(examination, BROKEN, "note", diagnosis_text(&examination->diagnosis, note->message));
    }
}

static bool run_selfcheck(struct launch *launch, char *python) {
    char script[PATH_MAX];
    TEXT_SET(script, "%s/_selfcheck.py", launch->package);
    pid_t child = fork();
    if (child == 0) launch_exec((char *[]){python, script, NULL});
    int status = 0;
    bool succeeded = child > 0 && waitpid(child, &status, 0) == child && status == 0;
    launch_finish(launch);
    return succeeded;
}

int doctor_command(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    cli_next_option(argc, argv, ":h", options, usage);
    if (argc > optind + 1) return CLI_FAIL("doctor takes one Python at a time");
    static struct launch launch;
    char python[PATH_MAX];
    const char *own = getenv(PYTHON_VARIABLE) ? getenv(PYTHON_VARIABLE) : "python3";
    TEXT_SET(python, "%s", argc > optind ? argv[optind] : own);
    if (launch_check_command(python)) return STATUS_FAILED;
    if (!launch_prepare(&launch, getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", &(struct judging){0}))
        return STATUS_FAILED;

    struct examination examination = {.page.colour = page_wants_colour(STDOUT_FILENO)};
    if (!run_selfcheck(&launch, python)) add_result(&examination, BROKEN, "test job", "did not run to its end");
    struct listing runs = {0};
    struct listing timelines = {0};
    listing_add(&runs, launch.absolute);
    folder_list(launch.absolute, "", TIMELINE_SUFFIX, &timelines);
    for (size_t i = 0; i < listing_count(&timelines) && !timeline_fact(&examination.timeline, FACT_TORCH)[0]; i++) {
        timeline_file_read(listing_path(&timelines, i), RECORD_TIMELINE, &examination.timeline);
    }
    bool diagnosed = judging_diagnose(&(struct judging){0}, (struct job_options){0}, &runs, &examination.diagnosis);
    launch_abandon(&launch);
    if (!diagnosed) return STATUS_FAILED;
    examine(&examination, python);
    return cli_write(NULL, &examination.page.text) ? examination.failed : STATUS_FAILED;
}
