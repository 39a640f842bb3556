import pytest

SHOW = r"""
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
    char word[64] = "";
    FILE *in = fopen("word.txt", "r"), *out = fopen("copy.txt", "w");
    if (!in || !out || fscanf(in, "%63s", word) != 1)
        return 9;
    fputs(word, out);
    fclose(out);
    printf("word: %s\n", word);
    if (strcmp(word, "hang") == 0)
        printf("%d\n", getpid());
    fflush(stdout);
    if (strcmp(word, "crash") == 0)
        raise(SIGSEGV);
    while (strcmp(word, "hang") == 0)
        pause();
    return strcmp(word, "fail") == 0 ? 3 : 0;
}
"""


@pytest.fixture
def show(project, tmp_path):
    """A project whose custom program `show` prints the word that `show.say` last sent with it."""
    project.write("host_src/show/main.c", SHOW)
    project.write("host_src/show/program.toml", 'send = ["*.txt"]\ncollect = ["copy.txt"]\n')
    project.write("boards/here.toml", f'extends = "local"\ndeploy.gpu_lock = "{tmp_path}/lock"\n')
    project.say = lambda word: project.write("host_src/show/word.txt", word)
    project.say("one")
    return project
