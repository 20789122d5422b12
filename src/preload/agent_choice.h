/* Decides whether this process is watched, and by which agent.
 *
 * This folder is loaded into every process of a job, so it stays small and needs nothing but libc. */
#ifndef STANCH_PRELOAD_AGENT_CHOICE_H
#define STANCH_PRELOAD_AGENT_CHOICE_H

#include "agent/contract.h"

void agent_choice_load(struct agent_contract *contract);

#endif
