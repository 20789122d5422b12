#include "cli/judging.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "diagnose/checks/process_findings.h"
#include "record/facts.h"
#include "record/timeline_file.h"

static bool take_suppressions(struct judging *judging, const char *path) {
    byte_vec source = {0};
    struct suppressions checked = {0};
    char problem[256];
    bool readable = file_read(path, MIB, &source);
    cli_note_input(path);
    if (!readable) TEXT_SET(problem, "%s", strerror(errno));
    bool valid =
        readable && suppressions_parse((const char *)source.items, source.count, &checked, problem, sizeof(problem));
    if (!valid) cli_say("cannot use the suppressions in %s: %s", path, problem);
    /* Several files add up. The comment makes even an empty one replace what a run stored. */
    text_add(&judging->suppressions, "#\n");
    vec_each(const struct suppression, rule, &checked.list) {
        text_add(&judging->suppressions, "%s: %s\n", rule->kind == KIND_COUNT ? "*" : kind_name(rule->kind),
                 names_get(&checked.names, rule->pattern));
    }
    suppressions_free(&checked);
    vec_free(&source);
    return valid;
}

bool judging_take(struct judging *judging, int option, const char *value) {
    if (option == OPTION_SUPPRESSIONS) return take_suppressions(judging, value);
    double rate = 0;
    judging->min_rate.count = 0;
    if (!cli_parse_size(value, &rate)) {
        cli_say("--min-rate takes a size such as 4096, 32KiB or 1.5MiB, not \"%s\"", value);
        return false;
    }
    text_add(&judging->min_rate, "%.0f", rate);
    return true;
}

void judging_store(const struct judging *judging, struct timeline *run) {
    timeline_set_fact(run, FACT_MIN_RATE, text_get(&judging->min_rate));
    timeline_set_fact(run, FACT_SUPPRESSIONS, text_get(&judging->suppressions));
}

bool judging_diagnose(const struct judging *judging, struct job_options options, const struct listing *runs,
                      struct diagnosis *out) {
    char path[PATH_MAX];
    struct timeline run;
    TEXT_SET(path, "%s/" RUN_FILE, listing_path(runs, 0));
    timeline_file_read(path, RECORD_RUN, &run);
    const char *min_rate = judging->min_rate.count ? text_get(&judging->min_rate) : timeline_fact(&run, FACT_MIN_RATE);
    const char *rules =
        judging->suppressions.count ? text_get(&judging->suppressions) : timeline_fact(&run, FACT_SUPPRESSIONS);

    double rate = min_rate[0] ? strtod(min_rate, NULL) : DEFAULT_MIN_RATE;
    if (options.least.growth == 0) options.least = (struct thresholds){.growth = rate, .collectable = rate};
    char wrong_rule[256];
    text problem = {0};
    if (!suppressions_parse(rules, strlen(rules), &options.suppressions, wrong_rule, sizeof(wrong_rule))) {
        text_add(&problem, "cannot use the suppressions in %s: %s", path, wrong_rule);
    }
    bool diagnosed = !problem.count && job_diagnose(runs, &options, out, &problem);
    if (diagnosed) out->started = strtod(timeline_fact(&run, FACT_STARTED), NULL);
    if (!diagnosed) cli_say("%s", text_get(&problem));
    vec_free(&problem);
    suppressions_free(&options.suppressions);
    timeline_free(&run);
    return diagnosed;
}
