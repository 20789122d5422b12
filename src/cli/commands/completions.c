/* The scripts ask each command for its --help, so they know no option themselves. */
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "cli/cli.h"

static const char usage[] = "usage: stanch completions bash|zsh\n"
                            "\n"
                            "Prints a script that completes commands and options. Put this in ~/.bashrc, or with zsh\n"
                            "in ~/.zshrc after compinit:\n"
                            "\n"
                            "    source <(stanch completions bash)\n";

int completions_command(int argc, char **argv) {
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    cli_next_option(argc, argv, ":h", options, usage);
    if (argc != optind + 1 || !(text_equal(argv[optind], "bash") || text_equal(argv[optind], "zsh")))
        return CLI_FAIL("completions needs the name of a shell: bash or zsh");
    char package[PATH_MAX];
    char path[PATH_MAX] = "the script";
    byte_vec script = {0};
    if (!cli_find_package(package) || !TEXT_SET(path, "%s/completions/stanch.%s", package, argv[optind]) ||
        !file_read(path, MIB, &script))
        return CLI_FAIL("cannot read %s: %s; reinstall Stanch", path, strerror(errno));
    return cli_write(NULL, &(text){.items = (char *)script.items, .count = script.count}) ? 0 : STATUS_FAILED;
}
