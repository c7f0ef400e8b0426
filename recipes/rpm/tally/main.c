#include <tally.h>

int main(void)
{
    struct tally tally = tally_count(stdin);

    printf("%ld lines\n", tally.lines);
    return 0;
}
