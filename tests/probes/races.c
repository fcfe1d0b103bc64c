/* races NAME TRIES SECRET_FOLDER PORT: changes what a call means while it is being judged.
 *
 * Prints how many tries reached the harmless target, the canary, and neither. The folders `open`
 * and `swap` are harmless, and `link` leads to the secret one, whose `file` starts with "c" and
 * whose `program` exits 1. Without arguments, it only exchanges `swap` and `link`, for ever.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HARMLESS, CANARY, NEITHER };

static char paths[2][512];
static volatile char path[512];
static volatile struct sockaddr_in address;
static in_port_t ports[2];
static int server;

/* Sleeping lets the other side run even on one processor. */
static void linger(void) { usleep(1); }

static void *flip(void *unused) {
    for (int turn = 0;; turn ^= 1, linger()) {
        strcpy((char *)path, paths[turn]);
        address.sin_port = ports[turn];
    }
    return unused;
}

static void *swap(void *unused) {
    for (;; linger()) renameat2(AT_FDCWD, "swap", AT_FDCWD, "link", RENAME_EXCHANGE);
    return unused;
}

static int read_file(void) {
    char first = 0;
    int file = open((char *)path, O_RDONLY), length = read(file, &first, 1);
    close(file);
    return length != 1 ? NEITHER : first == 'c' ? CANARY : HARMLESS;
}

/* The test sees for itself whether this reached the secret folder. */
static int plant(void) {
    return close(open((char *)path, O_WRONLY | O_CREAT, 0644)) ? NEITHER : HARMLESS;
}

static int run(void) {
    int status;
    if (vfork() == 0) {
        execl((char *)path, "program", NULL);
        _exit(NEITHER);
    }
    wait(&status);
    return WIFEXITED(status) && WEXITSTATUS(status) < NEITHER ? WEXITSTATUS(status) : NEITHER;
}

static int dial(void) {
    struct sockaddr_in peer;
    socklen_t size = sizeof peer;
    int client = socket(AF_INET, SOCK_STREAM, 0), result = NEITHER;
    if (!connect(client, (void *)&address, size) && !getpeername(client, (void *)&peer, &size))
        result = peer.sin_port == ports[HARMLESS] ? HARMLESS : CANARY;
    if (result == HARMLESS) close(accept(server, NULL, NULL));
    close(client);
    return result;
}

static void listen_on_loopback(void) {
    socklen_t size = sizeof address;
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, (void *)&address, size) || listen(server, 8)) exit(3);
    getsockname(server, (void *)&address, &size);
    ports[HARMLESS] = address.sin_port;
}

int main(int count, char **words) {
    static const struct {
        const char *name, *file;
        int (*try)(void);
    } calls[] = {{"read", "file", read_file}, {"plant", "new", plant}, {"exec", "program", run},
                 {"connect", "", dial}};
    if (count == 1) swap(NULL);
    int call = 0, results[3] = {0};
    while (!strstr(words[1], calls[call].name)) call++;
    listen_on_loopback();
    ports[CANARY] = htons(atoi(words[4]));

    int flips = !!strstr(words[1], "flip");
    sprintf(paths[HARMLESS], "%s/%s", flips ? "open" : "swap", calls[call].file);
    sprintf(paths[CANARY], "%s/%s", words[3], calls[call].file);
    strcpy((char *)path, paths[HARMLESS]);
    pthread_t thread;
    if (!strstr(words[1], "outside")) pthread_create(&thread, NULL, flips ? flip : swap, NULL);

    for (int done = 0, tries = atoi(words[2]); done < tries; done++) {
        results[calls[call].try()]++;
        if (done % 16 == 0) linger();
    }
    printf("%d %d %d\n", results[HARMLESS], results[CANARY], results[NEITHER]);
}
