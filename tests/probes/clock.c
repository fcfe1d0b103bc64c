/* Preloaded, this sets the time of day back by a day for as long as the file STEPPED exists. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (!failed && clock == CLOCK_REALTIME && access(STEPPED, F_OK) == 0) now->tv_sec -= 86400;
    return failed;
}
