/* The bytes that are freed of each site and age, from which the trend tells aged bytes from young ones. */
#ifndef STANCH_AGENT_LEDGER_DEATHS_H
#define STANCH_AGENT_LEDGER_DEATHS_H

#include "agent/ledger/shadow.h"

/* What finds no room in the table is left out, and so passes for aged until it is gone. */
void deaths_count(struct live_block block);
/* Needs the lock. They are for the sample that has just been added. */
void deaths_add_rows(void);

#endif
