/* Advice as data. The first rule of a finding's kind whose hops are all on the path applies. */
#ifndef STANCH_DIAGNOSE_ADVICE_ADVICE_RULES_H
#define STANCH_DIAGNOSE_ADVICE_ADVICE_RULES_H

#include "diagnose/finding.h"

/* What is zero or NULL matches any hop. Names are matched as by text_matches, but one that starts with '='
 * must be equal. */
struct hop_pattern {
    uint32_t traits;
    const char *name;
    const char *via;
    bool is_named; /* its reference is a variable or an attribute */
    uint32_t next_traits;
    const char *next_name;
};

struct advice_rule {
    unsigned kinds;             /* a bit for each */
    struct hop_pattern subject; /* in a cycle, its edge is the one that closes it */
    struct hop_pattern also;
    /* {object}, {via} and {next} are the subject's; {owner} is the last Python object up to it; {holder} is the last
     * name on the way to what grows. */
    const char *advice;
};

/* It ends with a rule for each kind that matches any path. */
extern const struct advice_rule advice_rules[];
extern const char advice_for_recompiling[];

#endif
