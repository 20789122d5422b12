/* Says in which of a job's processes something was found. */
#ifndef STANCH_REPORT_PROCESS_NAMES_H
#define STANCH_REPORT_PROCESS_NAMES_H

#include "diagnose/finding.h"

/* "on all 8 ranks", "in 2 DataLoader workers on rank 1 only, 1 of 4". Nothing for a job's one main process. */
void process_names_spell(const struct diagnosis *diagnosis, const id_vec *processes, text *out);
/* The same for a note's processes, and then its message. */
void process_names_spell_note(const struct diagnosis *diagnosis, const struct note *note, text *out);

#endif
