/* Sees C++ exceptions as they are thrown, for open scopes and for a forked child. */
#ifndef STANCH_AGENT_ALLOC_CXX_EXCEPTIONS_H
#define STANCH_AGENT_ALLOC_CXX_EXCEPTIONS_H

/* Puts the hook into the libraries that have been loaded since the last call. */
void cxx_exceptions_watch(void);

#endif
