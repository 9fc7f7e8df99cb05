! BINDING is `mpi` or `mpi_f08`.
program known
  use BINDING
  implicit none
  integer :: step, error
  double precision :: mine(4) = 1, total(4)

  call MPI_Init(error)
  do step = 1, 25
    call MPI_Allreduce(mine, total, 4, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
