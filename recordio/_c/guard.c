/* A mapped file that is cut short, or whose disk fails, raises SIGBUS. This makes it an error. */
#include "guard.h"

#include <setjmp.h>
#include <signal.h>

static _Thread_local sigjmp_buf *volatile escape;
static struct sigaction previous;

static void on_bus_error(int number, siginfo_t *info, void *context) {
    if (escape) siglongjmp(*escape, 1);
    /* Someone else's fault: do what would have happened without us. */
    if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
        sigaction(number, &previous, NULL);
        raise(number);
    } else if (previous.sa_flags & SA_SIGINFO) {
        previous.sa_sigaction(number, info, context);
    } else {
        previous.sa_handler(number);
    }
}

void guard_init(void) {
    static bool installed;
    if (installed) return;
    installed = true;
    /* With SA_NODEFER the jump has no signal mask to restore, which saves a system call a read. */
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_NODEFER};
    sigemptyset(&action.sa_mask);
    sigaction(SIGBUS, &action, &previous);
}

bool guarded(bool (*action)(void *), void *argument) {
    sigjmp_buf here;
    if (sigsetjmp(here, 0)) {
        escape = NULL;
        return false;
    }
    escape = &here;
    bool succeeded = action(argument);
    escape = NULL;
    return succeeded;
}
