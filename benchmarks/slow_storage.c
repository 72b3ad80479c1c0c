/* Preloaded into a process, this delays each path lookup under $DELAYED_FOLDER by 1 ms, as a network file system does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef long (*Call)(long, long, long, long, long);

/* `find` names files relative to an open folder. It is only ever pointed at the delayed one. */
static void wait_for_server(int folder, const char *path) {
    const char *delayed = getenv("DELAYED_FOLDER");
    int is_relative = folder != AT_FDCWD && path[0] && path[0] != '/';
    if (is_relative || strstr(path, delayed) == path) nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

#define DELAY(name, folder, path)                                         \
    long delayed_##name(long, long, long, long, long) __asm__(#name);     \
    long delayed_##name(long a, long b, long c, long d, long e) {         \
        static Call original;                                             \
        if (!original) original = (Call)dlsym(RTLD_NEXT, #name);          \
        wait_for_server(folder, (const char *)path);                      \
        return original(a, b, c, d, e);                                   \
    }

DELAY(opendir, AT_FDCWD, a)
DELAY(open, AT_FDCWD, a)
DELAY(open64, AT_FDCWD, a)
DELAY(stat, AT_FDCWD, a)
DELAY(stat64, AT_FDCWD, a)
DELAY(lstat, AT_FDCWD, a)
DELAY(lstat64, AT_FDCWD, a)
DELAY(openat, (int)a, b)
DELAY(fstatat, (int)a, b)
DELAY(statx, (int)a, b)
