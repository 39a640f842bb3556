/* Stands in for a GPU driver while linking, and is never deployed. It has no symbol versions and
 * no dependencies, so a program that links to it accepts any driver that has its functions. */

const char crosskern_link_stub[] = "This library is only for linking. Do not copy it to a board.";

#define STUB(name) \
    int name(void); \
    int name(void) { return STUB_ERROR; }

#include "functions.h"
