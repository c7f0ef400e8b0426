#include "tally.h"

#include <ctype.h>

struct tally tally_count(FILE *stream)
{
    struct tally tally = {0, 0};
    int previous = ' ';

    for (int current; (current = getc(stream)) != EOF; previous = current) {
        tally.lines += current == '\n';
        tally.words += isspace(previous) && !isspace(current);
    }
    return tally;
}
