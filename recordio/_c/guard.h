#pragma once
#include "common.h"

/* Installs the SIGBUS handler, once. */
void guard_init(void);

/* Returns `action(argument)`, or false if it touched a mapped page that is no longer there.
   The action may be abandoned at any read, so it must own nothing. */
bool guarded(bool (*action)(void *), void *argument);
