// The scenario all-reduce-loop, for SimGrid's SMPI. Its argument is the number of steps.
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  float value = (float)rank;
  for (long left = strtol(argv[1], NULL, 10); left > 0; --left) {
    const float own = value;
    MPI_Allreduce(&own, &value, 1, MPI_FLOAT, MPI_MAX, MPI_COMM_WORLD);
    if (value != (float)(size - 1)) abort();
  }
  return MPI_Finalize();
}
