/* The process that answers record/broker.h for one run. */
#ifndef STANCH_CLI_JOB_BROKER_SERVER_H
#define STANCH_CLI_JOB_BROKER_SERVER_H

#include <sys/types.h>

#include "record/broker.h"

struct broker_server {
    int socket;
    pid_t process;
    char key[BROKER_KEY_LENGTH + 1];
};

/* Before the job starts: makes the socket, and names it in the environment. Where it cannot, the job has no broker. */
void broker_server_listen(struct broker_server *server);
/* If `stanch` is killed, the server goes on for as long as the job does. */
void broker_server_start(struct broker_server *server, const char *folder, pid_t job);
void broker_server_stop(struct broker_server *server);

#endif
