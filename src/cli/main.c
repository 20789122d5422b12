#include <stdio.h>

#include "cli/cli.h"

static const char usage[] = "Stanch finds who holds the memory that a PyTorch job leaks.\n"
                            "\n"
                            "  stanch run [OPTIONS] [--] COMMAND...   run a job and report its leaks\n"
                            "  stanch attach [OPTIONS] PID            watch a running job for a time\n"
                            "  stanch report [OPTIONS] DIR...         report again from a run's record\n"
                            "  stanch diff [OPTIONS] BEFORE AFTER     say which leaks are fixed, still there or new\n"
                            "  stanch snapshot DIR                    ask a running job what fills its memory\n"
                            "  stanch explain [KIND]                  describe a kind of finding\n"
                            "  stanch doctor [PYTHON]                 say what Stanch can and cannot see here\n"
                            "  stanch completions bash|zsh            print completions for a shell\n"
                            "\n"
                            "Each command takes --help. `stanch --version` prints the version.\n";

static void out_of_memory(void) { fputs("stanch: out of memory\n", stderr); }

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int (*run)(int argc, char **argv);
    } commands[] = {{"run", run_command},           {"report", report_command},  {"attach", attach_command},
                    {"snapshot", snapshot_command}, {"_answer", answer_command}, {"explain", explain_command},
                    {"doctor", doctor_command},     {"diff", diff_command},      {"completions", completions_command}};

    memory_on_exhaustion(out_of_memory);
    memory_prefer_huge_pages();
    if (argc < 2) {
        fputs(usage, stderr);
        return STATUS_FAILED;
    }
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help"))
        return fputs(usage, stdout) < 0;
    if (text_equal(argv[1], "--version")) return puts("stanch " STANCH_VERSION) < 0;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (text_equal(argv[1], commands[i].name)) return commands[i].run(argc - 1, argv + 1);
    }
    return CLI_FAIL(
        "%s is not a command; the commands are run, attach, report, diff, snapshot, explain, doctor and completions",
        argv[1]);
}
