/* Every stand-in function ends up here.
 *
 * `import torch` calls a few of them, harmlessly. Once it is done, the worker creates this
 * process's mark file. From then on a call means that the script needs what was left out:
 * the name goes into the file and the process ends, so no `try` can hide it.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char mark_path[4096];

/* Read at load time: the script may change its environment, and a fork shares the file. */
__attribute__((constructor)) static void find_mark_path(void) {
    const char *folder = getenv("TORCHWHEN_MARKS");
    if (folder) snprintf(mark_path, sizeof mark_path, "%s/%d", folder, (int)getpid());
}

long torchwhen_zero(void *first_argument, const char *name) {
    int mark = open(mark_path, O_WRONLY | O_APPEND);
    if (mark >= 0) _exit(write(mark, name, strlen(name)) > 0 ? 70 : 71);
    return 0;
}

/* For getters whose result is assigned to. */
void *torchwhen_reference(void *first_argument, const char *name) {
    static void *slot[64];
    torchwhen_zero(first_argument, name);
    return slot;
}

static long do_nothing(void) { return 0; }

/* For objects made as default arguments: pybind11 reads their vtable, and exit destroys them. */
void torchwhen_constructor(void **object, const char *name) {
    static long (*vtable[34])(void) = {[2 ... 33] = do_nothing};
    torchwhen_zero(object, name);
    *object = &vtable[2];
}
