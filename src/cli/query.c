#include "cli/query.h"

#include <unistd.h>

#include "cli/progress.h"

enum { OPTION_FORMAT = FIRST_OWN_OPTION, OPTION_OUTPUT, OPTION_PID };

bool query_parse(int argc, char **argv, const char *usage, bool takes_pid, struct query *out) {
    static const struct option with_pid[] = {{"pid", required_argument, NULL, OPTION_PID},
                                             {"format", required_argument, NULL, OPTION_FORMAT},
                                             {"output", required_argument, NULL, OPTION_OUTPUT},
                                             {"help", no_argument, NULL, 'h'},
                                             JUDGING_OPTIONS,
                                             {0}};
    *out = (struct query){.printing.format = "text"};
    for (int option; (option = cli_next_option(argc, argv, ":h", with_pid + !takes_pid, usage)) != -1;) {
        switch (option) {
        case OPTION_FORMAT: out->printing.format = optarg; break;
        case OPTION_OUTPUT: out->printing.output = cli_is_standard_output(optarg) ? NULL : optarg; break;
        case OPTION_PID: out->printing.pid = optarg; break;
        default:
            if (!judging_take(&out->judging, option, optarg)) return false;
        }
    }
    return cli_spares_inputs(out->printing.output);
}

bool query_find_job(const char *folder, struct listing *runs) {
    text problem = {0};
    size_t first = listing_count(runs);
    bool found = folder_find_job(folder, runs, &problem);
    if (!found) cli_say("%s", text_get(&problem));
    for (size_t i = first; found && i < listing_count(runs); i++) folder_await_snapshots(listing_path(runs, i));
    vec_free(&problem);
    return found;
}

bool query_diagnose(const struct judging *judging, struct thresholds least, const struct listing *runs,
                    struct diagnosis *out) {
    return judging_diagnose(judging, (struct job_options){.least = least, .progress = progress_show}, runs, out);
}

struct page query_page(const struct query *query) {
    return (struct page){.colour = !query->printing.output && page_wants_colour(STDOUT_FILENO)};
}
